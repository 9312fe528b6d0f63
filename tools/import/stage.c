#include "tools/import/stage.h"

#include <inttypes.h>

#include "region/cell/cell.h"
#include "tools/import/fields.h"

enum {
    SAMPLE_GROWTH = 32 /* Each sample lies this fraction further on: 400 in 10 million cells. */
};

int stage_new(const char *name, struct varve_table *table, int64_t now, struct stage **out,
              vv_error *err) {
    struct stage *const s = calloc(1, sizeof *s);
    if (!s) return vv_fail_memory(err);
    s->is_new = !table;
    s->table = table;
    s->now = now;
    s->schema = table ? *varve_table_schema(table)
                      : (struct varve_schema){.name = name, .families = s->new_families};
    *out = s;
    return 0;
}

void stage_free(struct stage *s) {
    if (!s) return;
    spool_free(&s->cells);
    repeats_free(&s->keys);
    repeats_free(&s->versions);
    buf_free(&s->scratch);
    free(s);
}

static bool find_family(const struct stage *s, vv_slice name, uint32_t *out) {
    for (*out = 0; *out < s->schema.family_count; ++*out) {
        const struct varve_family *const family = &s->schema.families[*out];
        if (!family->is_dropped && slice_equal(slice_of_string(family->name), name)) return true;
    }
    return false;
}

bool stage_has_family(const struct stage *s, vv_slice name) {
    uint32_t index;
    return find_family(s, name, &index);
}

int stage_family(struct stage *s, vv_slice name, uint32_t *out, vv_error *err) {
    if (find_family(s, name, out)) return 0;
    if (!s->is_new) {
        return vv_fail(err, -ENOENT,
                       "table '%s' has no family '%.*s'; 'varve table alter' adds one",
                       s->schema.name, FIELD_SHOWN(name));
    }
    if (name.len == 0 || name.len > VARVE_MAX_NAME || memchr(name.ptr, 0, name.len)) {
        return vv_fail(err, -EINVAL, "'%.*s' cannot be a family's name", FIELD_SHOWN(name));
    }
    if (s->schema.family_count == VARVE_MAX_FAMILIES) {
        return vv_fail(err, -E2BIG, "a table can have at most %d families", VARVE_MAX_FAMILIES);
    }
    *out = s->schema.family_count++;
    s->new_families[*out].name = memcpy(s->new_names[*out], name.ptr, name.len);
    s->new_families[*out].version_unit = s->new_unit;
    return 0;
}

static int check_size(const char *what, size_t len, size_t limit, vv_error *err) {
    if (len <= limit) return 0;
    return vv_fail(err, -E2BIG, "a %s of %zu bytes is over the limit of %zu", what, len, limit);
}

/* Looks for a higher version in the table, which would hide the imported cell. It only samples,
 * since a read for every cell would double an import's time. */
static int sample_table(struct stage *s, const struct spooled_cell *cell, vv_error *err) {
    s->next_sample += 1 + s->next_sample / SAMPLE_GROWTH;
    const struct varve_query query = {.from_row = cell->column.row,
                                      .one_row = true,
                                      .columns = &cell->column,
                                      .column_count = 1,
                                      .lengths_only = true};
    struct varve_scan *scan = NULL;
    if (varve_scan_open(s->table, &query, &scan, err) < 0) return vv_error_code(err);
    struct varve_cell highest;
    const int found = varve_scan_next(scan, &highest, err);
    const enum varve_unit unit = s->schema.families[cell->column.family].version_unit;
    const int64_t version =
        cell->version == VARVE_AUTO_VERSION ? s->now / version_unit_ns(unit) : cell->version;
    if (found > 0 && highest.version > version) occurrences_add(&s->outranked, cell->line);
    varve_scan_close(scan);
    return VV_MIN(found, 0);
}

int stage_cell(struct stage *s, const struct spooled_cell *cell, vv_error *err) {
    const struct varve_column *const column = &cell->column;
    if (column->row.len == 0) return vv_fail(err, -EINVAL, "a row key cannot be empty");
    if (check_size("row key", column->row.len, VARVE_MAX_KEY, err) < 0 ||
        check_size("qualifier", column->qualifier.len, VARVE_MAX_KEY, err) < 0 ||
        check_size("value", cell->value.len, VARVE_MAX_VALUE, err) < 0) {
        return vv_error_code(err);
    }
    if (s->is_new && cell->version != VARVE_AUTO_VERSION) {
        s->new_families[column->family].versions = VARVE_ALL_VERSIONS;
    }
    if (s->table && s->cell_count == s->next_sample && sample_table(s, cell, err) < 0) {
        return vv_error_code(err);
    }
    s->cell_count++;
    s->cell_bytes += column->row.len + column->qualifier.len + cell->value.len;
    return spool_put(&s->cells, cell, err);
}

int stage_record(struct stage *s, uint64_t line, vv_slice key, struct version version,
                 uint32_t kept, vv_error *err) {
    s->record_count++;
    if (*s->dates.assumed && !s->assumed_date_line) s->assumed_date_line = line;
    if (version.number != VARVE_AUTO_VERSION) {
        s->has_versions = true;
        if (!s->is_new && kept != VARVE_ALL_VERSIONS &&
            repeats_add(&s->versions, key, 0, kept, line, err) < 0) {
            return vv_error_code(err);
        }
    }
    buf_set(&s->scratch, key);
    buf_put_u64(&s->scratch, (uint64_t)version.number);
    if (buf_check(&s->scratch, err) < 0) return vv_error_code(err);
    return repeats_add(&s->keys, buf_slice(&s->scratch), version.dropped_ns, 1, line, err);
}

int stage_finish(struct stage *s, vv_error *err) {
    if (s->assumed_date_line && date_check_assumption(&s->dates, err) < 0) {
        return vv_wrap(err, "line %" PRIu64, s->assumed_date_line);
    }
    if (repeats_count(&s->keys, &s->repeated, err) < 0 ||
        repeats_count(&s->versions, &s->hidden, err) < 0) {
        return vv_error_code(err);
    }
    if (s->repeated.unlike_line) {
        return vv_fail(err, -EINVAL,
                       "line %" PRIu64 ": it would replace line %" PRIu64 ", whose time differs by "
                       "less than a family's version_unit; %s",
                       s->repeated.unlike_line, s->repeated.unlike_original_line,
                       s->is_new ? "give --version-unit us or ns, or create the table with one"
                                 : "import into a family that has a finer one");
    }
    repeats_free(&s->keys);
    repeats_free(&s->versions);
    return spool_finish(&s->cells, err);
}
