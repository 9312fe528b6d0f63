#include "tools/import/mapping.h"

#include "region/cell/cell.h"
#include "tools/import/fields.h"

enum use {
    USE_NONE,
    USE_TAKEN, /* By the key, the version or a rule. */
    USE_NAMELESS,
};

/* Where a field goes. Its qualifier is the field of `qualifiers` that has the same index. */
struct placement {
    uint32_t field;
    uint32_t family;
};

struct mapping {
    const struct import_options *options;
    struct stage *stage;
    enum mapping_style style;
    bool *is_rule_used;
    struct version_reader versions;

    size_t key_fields[KEY_MAX_PARTS];
    size_t version_field;
    struct buf uses; /* An enum use for each field. */
    VEC(struct placement) placements;
    struct fields qualifiers;
    VEC(uint32_t) order; /* Room to sort the placements in. */
    struct buf key;
};

int mapping_new(const struct import_options *options, struct stage *stage, enum mapping_style style,
                struct mapping **out, vv_error *err) {
    struct mapping *const m = calloc(1, sizeof *m);
    bool *const is_rule_used = calloc(options->rules.len + 1, sizeof *is_rule_used);
    if (!m || !is_rule_used) {
        free(m);
        free(is_rule_used);
        return vv_fail_memory(err);
    }
    *m = (struct mapping){.options = options,
                          .stage = stage,
                          .style = style,
                          .is_rule_used = is_rule_used,
                          .versions = {.unit = options->version_unit, .dates = &stage->dates}};
    *out = m;
    return 0;
}

void mapping_free(struct mapping *m) {
    if (!m) return;
    free(m->is_rule_used);
    buf_free(&m->uses);
    VEC_FREE(&m->placements);
    fields_free(&m->qualifiers);
    VEC_FREE(&m->order);
    buf_free(&m->key);
    free(m);
}

/* ---- Binding ---- */

static bool is_exact(const struct mapping *m) {
    return m->options->keeps_case || m->style == MAPPING_JSON;
}

/* Returns 1 and the column's index, or 0 if there is none and it is optional. */
static int use_column(struct mapping *m, const struct fields *names, vv_slice column,
                      bool is_optional, size_t *out, vv_error *err) {
    if (m->style == MAPPING_JSON && name_position(column)) {
        return vv_fail(err, -EINVAL, "JSON's members have no fixed places; give a name for '%.*s'",
                       FIELD_SHOWN(column));
    }
    *out = names_find(names, column, 0, is_exact(m));
    if (*out == NAME_ABSENT) {
        if (is_optional) return 0;
        return vv_fail(err, -EINVAL, "there is no column '%.*s' among %s", FIELD_SHOWN(column),
                       names_list(names).text);
    }
    const size_t twin = names_find(names, column, *out + 1, is_exact(m));
    if (twin != NAME_ABSENT) {
        return vv_fail(err, -EINVAL, "two columns are named '%.*s'; say '#%zu' or '#%zu' instead",
                       FIELD_SHOWN(column), *out + 1, twin + 1);
    }
    m->uses.ptr[*out] = USE_TAKEN;
    return 1;
}

/* The qualifier is either taken as it is, or made from a column's name. */
static int add_placement(struct mapping *m, size_t field, vv_slice family, vv_slice qualifier,
                         bool is_name, vv_error *err) {
    struct placement placement = {.field = (uint32_t)field};
    if (stage_family(m->stage, family, &placement.family, err) < 0) return vv_error_code(err);
    if (is_name && m->style != MAPPING_JSON) qualifier = name_trim(qualifier);
    if (is_name && !is_exact(m)) {
        name_put_lower(&m->qualifiers.bytes, qualifier);
    } else {
        buf_put(&m->qualifiers.bytes, qualifier);
    }
    fields_end(&m->qualifiers);
    if (!VEC_PUSH(&m->placements, placement)) return vv_fail_memory(err);
    return buf_check(&m->qualifiers.bytes, err);
}

static int place_by_rules(struct mapping *m, const struct fields *names, vv_error *err) {
    for (size_t i = 0; i < m->options->rules.len; i++) {
        const struct rule *const rule = &m->options->rules.at[i];
        size_t field;
        int rc = use_column(m, names, rule->column, m->style == MAPPING_JSON, &field, err);
        if (rc > 0) m->is_rule_used[i] = true;
        if (rc > 0 && rule->family.len > 0) {
            const vv_slice qualifier =
                rule->has_qualifier ? rule->qualifier : fields_at(names, field);
            rc = add_placement(m, field, rule->family, qualifier, !rule->has_qualifier, err);
        }
        if (rc < 0) return rc;
    }
    return 0;
}

static int place_by_name(struct mapping *m, size_t field, vv_slice name, vv_error *err) {
    const vv_slice usual = m->options->family;
    if (m->style != MAPPING_JSON && name_trim(name).len == 0) {
        m->uses.ptr[field] = USE_NAMELESS;
        return 0;
    }
    const uint8_t *const colon = name.len ? memchr(name.ptr, ':', name.len) : NULL;
    if (colon) {
        const vv_slice family = slice_of(name.ptr, (size_t)(colon - name.ptr));
        const bool is_exported = m->style == MAPPING_EXPORTED &&
                                 (slice_equal(family, usual) || stage_has_family(m->stage, family));
        if (usual.len == 0 || is_exported) {
            return add_placement(m, field, family, slice_from(name, family.len + 1), false, err);
        }
    }
    if (usual.len > 0) return add_placement(m, field, usual, name, true, err);
    return vv_fail(err, -EINVAL, "column '%.*s' has no family; give --family, --map or --skip",
                   FIELD_SHOWN(name));
}

static int compare_placements(const void *left, const void *right, void *context) {
    const struct mapping *const m = context;
    const uint32_t a = *(const uint32_t *)left;
    const uint32_t b = *(const uint32_t *)right;
    const int order = VV_ORDER(m->placements.at[a].family, m->placements.at[b].family);
    return order ? order
                 : slice_compare(fields_at(&m->qualifiers, a), fields_at(&m->qualifiers, b));
}

static int check_collisions(struct mapping *m, vv_error *err) {
    const size_t count = m->placements.len;
    if (count < 2) return 0;
    if (!VEC_RESERVE(&m->order, count)) return vv_fail_memory(err);
    uint32_t *const order = m->order.at;
    for (uint32_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, count, sizeof *order, compare_placements, m);
    for (size_t i = 1; i < count; i++) {
        if (compare_placements(&order[i - 1], &order[i], m) != 0) continue;
        const struct placement *const a = &m->placements.at[order[i - 1]];
        const struct placement *const b = &m->placements.at[order[i]];
        const vv_slice qualifier = fields_at(&m->qualifiers, order[i]);
        return vv_fail(err, -EINVAL,
                       "columns #%u and #%u would both be %s:%.*s; give --map or --skip for one",
                       a->field + 1, b->field + 1, m->stage->schema.families[a->family].name,
                       FIELD_SHOWN(qualifier));
    }
    return 0;
}

int mapping_bind(struct mapping *m, const struct fields *names, vv_error *err) {
    const struct import_options *const options = m->options;
    m->placements.len = 0;
    fields_clear(&m->qualifiers);
    buf_clear(&m->uses);
    if (!buf_extend(&m->uses, fields_count(names))) return vv_fail_memory(err);
    memset(m->uses.ptr, USE_NONE, m->uses.len);
    int rc = 0;
    for (size_t i = 0; rc >= 0 && i < options->key.count; i++) {
        rc = use_column(m, names, options->key.parts[i].column, false, &m->key_fields[i], err);
    }
    if (rc >= 0 && options->version_column.len > 0) {
        rc = use_column(m, names, options->version_column, false, &m->version_field, err);
    }
    if (rc >= 0) rc = place_by_rules(m, names, err);
    for (size_t i = 0; rc >= 0 && i < fields_count(names); i++) {
        if (m->uses.ptr[i] == USE_NONE) rc = place_by_name(m, i, fields_at(names, i), err);
    }
    return rc < 0 ? rc : check_collisions(m, err);
}

int mapping_finish(const struct mapping *m, vv_error *err) {
    for (size_t i = 0; i < m->options->rules.len; i++) {
        if (m->is_rule_used[i]) continue;
        return vv_fail(err, -EINVAL, "no line has the column '%.*s'; check --map and --skip",
                       FIELD_SHOWN(m->options->rules.at[i].column));
    }
    return version_check_column(&m->versions, err);
}

/* ---- Applying ---- */

struct row {
    uint64_t line;
    vv_slice key;
    struct field_time when;
    /* Of its cells so far. */
    size_t count;
    const struct varve_family *family; /* The last one's, */
    struct version version;            /* and its version. */
    int64_t coarsest_unit_ns;
    struct version coarsest_version;
    uint32_t fewest_kept;
};

static int refuse_version(const struct mapping *m, vv_error *err) {
    return vv_wrap(err, "version column '%.*s'", FIELD_SHOWN(m->options->version_column));
}

static int enter_family(const struct mapping *m, struct row *row, const struct varve_family *family,
                        vv_error *err) {
    row->family = family;
    row->fewest_kept = VV_MIN(row->fewest_kept, family->versions);
    if (m->options->version_column.len == 0) return 0;
    if (version_check_unit(&m->versions, &row->when, family, err) < 0 ||
        version_convert(&row->when, family, &row->version, err) < 0) {
        return refuse_version(m, err);
    }
    const int64_t unit_ns = version_unit_ns(family->version_unit);
    if (unit_ns > row->coarsest_unit_ns) {
        row->coarsest_unit_ns = unit_ns;
        row->coarsest_version = row->version;
    }
    return 0;
}

static int add_cell(struct mapping *m, struct row *row, uint32_t family, vv_slice qualifier,
                    vv_slice value, vv_error *err) {
    const struct varve_family *const settings = &m->stage->schema.families[family];
    if (settings != row->family && enter_family(m, row, settings, err) < 0) {
        return vv_error_code(err);
    }
    const struct spooled_cell cell = {
        row->line, {row->key, family, qualifier}, row->version.number, value};
    row->count++;
    return stage_cell(m->stage, &cell, err);
}

/* A row exists only through its cells, so a key that has no values gets an empty one. */
static int mark_bare_row(struct mapping *m, struct row *row, vv_error *err) {
    if (m->options->family.len == 0) {
        occurrences_add(&m->stage->bare_rows, row->line);
        return 0;
    }
    uint32_t family;
    if (stage_family(m->stage, m->options->family, &family, err) < 0) return vv_error_code(err);
    return add_cell(m, row, family, SLICE_EMPTY, SLICE_EMPTY, err);
}

static int check_nameless(const struct mapping *m, const struct fields *values, vv_error *err) {
    for (size_t i = 0; i < m->uses.len; i++) {
        if (m->uses.ptr[i] != USE_NAMELESS) continue;
        const vv_slice value = name_trim(fields_at(values, i));
        if (value.len == 0) continue;
        return vv_fail(err, -EINVAL,
                       "'%.*s' is in a column that has no name; give --skip '#%zu' or --map "
                       "'#%zu=FAMILY:QUALIFIER'",
                       FIELD_SHOWN(value), i + 1, i + 1);
    }
    return 0;
}

int mapping_apply(struct mapping *m, const struct fields *values, uint64_t line, vv_error *err) {
    const struct import_options *const options = m->options;
    vv_slice parts[KEY_MAX_PARTS];
    for (size_t i = 0; i < options->key.count; i++) parts[i] = fields_at(values, m->key_fields[i]);
    if (key_make(&options->key, parts, &m->stage->dates, &m->key, err) < 0 ||
        check_nameless(m, values, err) < 0) {
        return vv_error_code(err);
    }
    struct row row = {.line = line,
                      .key = buf_slice(&m->key),
                      .version.number = VARVE_AUTO_VERSION,
                      .coarsest_version.number = VARVE_AUTO_VERSION,
                      .fewest_kept = VARVE_ALL_VERSIONS};
    if (options->version_column.len > 0 &&
        version_read(&m->versions, fields_at(values, m->version_field), line, &row.when, err) < 0) {
        return refuse_version(m, err);
    }
    for (size_t i = 0; i < m->placements.len; i++) {
        const struct placement placement = m->placements.at[i];
        const vv_slice value = fields_at(values, placement.field);
        if (value.len == 0 && !fields_is_empty_value(values, placement.field)) continue;
        if (add_cell(m, &row, placement.family, fields_at(&m->qualifiers, i), value, err) < 0) {
            return vv_error_code(err);
        }
    }
    if (row.count == 0 && mark_bare_row(m, &row, err) < 0) return vv_error_code(err);
    if (row.count == 0) return 0;
    return stage_record(m->stage, line, row.key, row.coarsest_version, row.fewest_kept, err);
}

/* ---- Records that are single cells, as an export writes them ---- */

void cells_start(struct cell_layout *layout, const struct import_options *options,
                 struct stage *stage) {
    *layout =
        (struct cell_layout){.versions = {.unit = options->version_unit, .dates = &stage->dates}};
}

bool cells_bind(struct cell_layout *layout, const struct fields *names) {
    size_t found = 0;
    for (enum cell_field i = 0; i < CELL_FIELD_COUNT; i++) {
        layout->fields[i] = names_find(names, slice_of_string(cell_field_names[i]), 0, false);
        if (layout->fields[i] != NAME_ABSENT) {
            found++;
        } else if (i != CELL_FIELD_VERSION) {
            return false;
        }
    }
    return found == fields_count(names);
}

/* An export's numbers are versions, and stay as they are. A new family takes the unit that they
 * count time in, so that its later puts sort among them as they did in the exported table. */
static int read_version(struct cell_layout *layout, vv_slice text, const struct spooled_cell *cell,
                        struct stage *stage, struct version *out, vv_error *err) {
    struct field_time when;
    if (version_read(&layout->versions, text, cell->line, &when, err) < 0)
        return vv_error_code(err);
    const uint32_t family = cell->column.family;
    const uint64_t bit = UINT64_C(1) << family;
    if (stage->is_new && !(layout->families_with_unit & bit) &&
        (when.is_time ||
         version_guess_unit(when.number, &stage->new_families[family].version_unit))) {
        layout->families_with_unit |= bit;
    }
    return version_convert(&when, &stage->schema.families[family], out, err);
}

int cells_apply(struct cell_layout *layout, const struct fields *values, uint64_t line,
                struct stage *stage, vv_error *err) {
    vv_slice given[CELL_FIELD_COUNT];
    for (size_t i = 0; i < CELL_FIELD_COUNT; i++) given[i] = fields_at(values, layout->fields[i]);
    struct spooled_cell cell = {
        .line = line,
        .column = {.row = given[CELL_FIELD_ROW], .qualifier = given[CELL_FIELD_QUALIFIER]},
        .value = given[CELL_FIELD_VALUE],
    };
    if (stage_family(stage, given[CELL_FIELD_FAMILY], &cell.column.family, err) < 0) {
        return vv_error_code(err);
    }
    struct version version = {.number = VARVE_AUTO_VERSION};
    if (layout->fields[CELL_FIELD_VERSION] != NAME_ABSENT &&
        read_version(layout, given[CELL_FIELD_VERSION], &cell, stage, &version, err) < 0) {
        return vv_wrap(err, "version");
    }
    const struct varve_family *const family = &stage->schema.families[cell.column.family];
    cell.version = version.number;
    stage->is_by_cell = true;

    buf_clear(&layout->key);
    buf_put_sized(&layout->key, cell.column.row);
    buf_put_varint(&layout->key, cell.column.family);
    buf_put(&layout->key, cell.column.qualifier);
    if (buf_check(&layout->key, err) < 0 || stage_cell(stage, &cell, err) < 0) {
        return vv_error_code(err);
    }
    return stage_record(stage, line, buf_slice(&layout->key), version, family->versions, err);
}
