#include "region/scan.h"

#include <stdlib.h>

#include "region/catalog/schema.h"
#include "region/cell/discards.h"
#include "region/family_scan.h"
#include "region/set_state.h"
#include "region/time_pins.h"

struct region_scan {
    struct scan_sources sources;
    struct reader_plan plan; /* For the whole range. */
    bool is_reverse;
    bool wants_values;
    int status; /* Of the last step; 1 before the first. */
    /* Unless it is empty, the key between the rows that are done and the rest. It need not be where
     * a region starts, since regions may merge meanwhile. */
    struct buf border;
    struct buf row; /* In reverse: the current row followed by a zero, which is its excluded end. */
    struct time_pin pin;
    struct time_pin since_pin; /* In a scan of changes, keeps the cells that died after `since`. */
    uint64_t epoch;            /* See shared_ancestors.h. */
    struct family_scan *yielded;
    size_t family_count;
    /* After these come a clone's ancestors, what each family inherits from them, and the query's
     * columns and keys. */
    struct family_scan families[];
};

/* Checks the query against the schema, and sets a bit for each family to read. */
static int selection_families(const struct varve_schema *schema, const struct varve_query *query,
                              uint64_t *out, vv_error *err) {
    uint64_t families = query->families;
    const uint32_t last_family = 63 - (uint32_t)__builtin_clzll(families | 1);
    if (schema_check_family(schema, last_family, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < query->column_count; i++) {
        if (schema_check_family(schema, query->columns[i].family, err) < 0)
            return vv_error_code(err);
        families |= UINT64_C(1) << query->columns[i].family;
    }
    *out = families ? families : UINT64_MAX >> (VARVE_MAX_FAMILIES - schema->family_count);
    return 0;
}

/* The space that selection_columns takes, for all families together. */
static size_t selection_bytes(const struct varve_query *query) {
    size_t bytes = query->column_count * sizeof(vv_slice);
    for (size_t i = 0; i < query->column_count; i++) bytes += query->columns[i].qualifier.len;
    return bytes;
}

/* Copies the family's list of qualifiers to *slices and their bytes to *space, and advances
 * both. */
static struct qualifier_list selection_columns(const struct varve_query *query, uint32_t family,
                                               vv_slice **slices, uint8_t **space) {
    vv_slice *const first = *slices;
    size_t count = 0;
    for (size_t i = 0; i < query->column_count && !(query->families >> family & 1); i++)
        if (query->columns[i].family == family)
            first[count++] = slice_copy_to(space, query->columns[i].qualifier);
    if (count > 1) qsort(first, count, sizeof *first, slice_compare_at);
    *slices += count;
    return (struct qualifier_list){first, count};
}

/* Returns the space that follows. */
static void *place_ancestors(struct region_scan *s, size_t count) {
    s->sources.ancestors = (struct ancestor *)&s->families[s->family_count];
    s->sources.ancestor_count = count;
    struct inherited *next = (struct inherited *)(s->sources.ancestors + count);
    for (size_t i = 0; i < s->family_count; i++, next += count) s->families[i].inherited = next;
    return next;
}

static void copy_keys(struct region_scan *s, const struct varve_query *query, vv_slice *slices) {
    uint8_t *space = (uint8_t *)(slices + query->column_count);
    for (struct family_scan *f = s->families; f < s->families + s->family_count; f++)
        f->chosen = selection_columns(query, f->family, &slices, &space);
    s->plan.from_qualifier = slice_copy_to(&space, query->from_qualifier);
    s->plan.to_qualifier = slice_copy_to(&space, query->to_qualifier);
    s->plan.scope.end_row = slice_copy_to(&space, query->to_row);
    s->plan.from_row = slice_copy_to(&space, query->from_row);
    *space = 0;
    if (query->one_row)
        s->plan.scope.end_row = slice_of(s->plan.from_row.ptr, query->from_row.len + 1);
}

static struct region_scan *scan_new(struct varve_table *table, const struct varve_query *query,
                                    uint64_t family_bits, const struct iter_scope *scope) {
    const size_t family_count = (size_t)__builtin_popcountll(family_bits);
    const size_t key_bytes = selection_bytes(query) + query->from_row.len + 1 + query->to_row.len +
                             query->from_qualifier.len + query->to_qualifier.len;
    /* Inherited cells are not stored in the clone. */
    const size_t depth = scope->bypasses_cache ? 0 : table->depth;
    const size_t family_bytes = sizeof(struct family_scan) + depth * sizeof(struct inherited);
    struct region_scan *s = malloc(sizeof *s + family_count * family_bytes +
                                   depth * sizeof(struct ancestor) + key_bytes);
    if (!s) return NULL;
    *s = (struct region_scan){
        .sources = {.table = table,
                    .is_present = query->as_of == VARVE_PRESENT || table->schema->no_history},
        .plan = {.scope = *scope,
                 .versions = VV_MAX(query->versions, 1),
                 .min_version = query->has_version_range ? query->min_version : INT64_MIN,
                 .max_version = query->has_version_range ? query->max_version : INT64_MAX,
                 .forked = table->fork.time},
        .is_reverse = query->reverse && !query->one_row,
        .wants_values = query->kind != VARVE_SCAN_CHANGES &&
                        (!query->lengths_only || query->filter.test != VARVE_ANY),
        .status = 1,
    };
    for (; family_bits; family_bits &= family_bits - 1) {
        struct family_scan *const f = &s->families[s->family_count++];
        f->family = (uint32_t)__builtin_ctzll(family_bits);
        f->is_open = f->has_cell = false;
    }
    copy_keys(s, query, place_ancestors(s, depth));
    list_init(&s->pin.link);
    list_init(&s->since_pin.link);
    return s;
}

/* The rows that are still to come. */
static struct reader_plan rest_of(const struct region_scan *s) {
    struct reader_plan rest = s->plan;
    if (s->border.len > 0)
        *(s->is_reverse ? &rest.scope.end_row : &rest.from_row) = buf_slice(&s->border);
    return rest;
}

/* Gives the family's memstores that go with the files of a region. Returns whether the frozen one
 * is among them. */
static bool find_memstores_locked(const struct varve_table *t, const struct region *r,
                                  uint32_t family, const struct memstore *out[2]) {
    const struct generation *const frozen = t->set->frozen;
    out[0] = t->memory[family].active;
    out[1] = frozen && r->through < frozen->through ? t->memory[family].frozen : NULL;
    return out[1] != NULL;
}

static void hold_memstores_locked(struct region_scan *s) {
    struct scan_sources *const sources = &s->sources;
    bool needs_frozen = false;
    for (struct family_scan *f = s->families; f < s->families + s->family_count; f++) {
        needs_frozen |=
            find_memstores_locked(sources->table, sources->region, f->family, f->memstores);
        for (size_t i = 0; i < sources->ancestor_count; i++) {
            const struct ancestor *const a = &sources->ancestors[i];
            const struct memstore **const out = f->inherited[i].memstores;
            out[0] = out[1] = NULL;
            if (ancestor_is_unflushed(a))
                needs_frozen |= find_memstores_locked(a->table, a->region, f->family, out);
        }
    }
    struct region_set *const set = sources->table->set;
    sources->generations[0] = generation_hold(set->active);
    sources->generations[1] = needs_frozen ? generation_hold(set->frozen) : NULL;
}

/* Holds the next region, those of its ancestors, and the memstores that go with their files. */
static void hold_locked(struct region_scan *s) {
    struct scan_sources *const sources = &s->sources;
    struct varve_table *const t = sources->table;
    struct region_set *const set = t->set;
    const struct reader_plan rest = rest_of(s);
    const vv_slice row = s->is_reverse ? rest.scope.end_row : rest.from_row;
    const size_t index = s->is_reverse ? table_locate_end(t, row) : table_locate(t, row);
    sources->region = region_hold(t->regions.at[index]);
    if (sources->ancestor_count > 0)
        ancestors_hold_locked(t, row, s->is_reverse, sources->ancestors);
    sources->schema_version = t->schema_version;
    sources->erasures = erasures_hold(set->erasures);
    /* A table without history is read as of now in each region, since its files may no longer have
     * the time when the scan began. The region's `through` counts for the catalog, whose writes do
     * not move last_commit. */
    if (s->plan.scope.as_of == VARVE_PRESENT || t->schema->no_history)
        s->plan.scope.as_of = VV_MAX(set->last_commit, sources->region->through);
    hold_memstores_locked(s);
}

static void close_families(struct region_scan *s) {
    for (size_t i = 0; i < s->family_count; i++) family_scan_close(&s->families[i], &s->sources);
}

static void let_go(struct region_scan *s) {
    close_families(s);
    for (size_t i = 0; i < VV_COUNT(s->sources.generations); i++)
        generation_release(s->sources.generations[i]);
    erasures_release(s->sources.erasures);
    region_release(s->sources.region);
    ancestors_release(s->sources.ancestors, s->sources.ancestor_count);
}

/* The time against which a read of the present measures a ttl. While a schema change is being
 * stored, it stops at that change: a cell that was seen to expire must not come back under a longer
 * ttl. */
static int64_t expiry_time_locked(const struct region_scan *s) {
    const struct varve_table *const t = s->sources.table;
    for (size_t i = 0; s->sources.is_present && i < s->family_count; i++)
        if (s->sources.schema_version->gc_rules[s->families[i].family].ttl_ns != 0)
            return t->altering_since ? t->altering_since : region_set_now(t->set);
    return 0;
}

/* Only the collector reads a destroyed table. */
static bool is_refused(const struct region_scan *s) {
    const struct varve_table *const t = s->sources.table;
    return t->schema_version->is_drop && table_is_destroyed(t) && !s->plan.scope.bypasses_cache;
}

static int start(struct region_scan *s, bool wants_readable, vv_error *err) {
    struct varve_table *const t = s->sources.table;
    pthread_mutex_lock(&t->set->state_mu);
    hold_locked(s);
    s->epoch = t->set->shared.ancestors.epoch;
    s->plan.expiry_time = expiry_time_locked(s);
    s->pin.time = s->plan.scope.as_of;
    s->since_pin.time = s->plan.scope.since;
    int status = retention_pin_locked(t->set, t, &s->pin, err);
    if (status == 0 && s->plan.scope.times == ITER_CHANGED)
        status = retention_pin_locked(t->set, t, &s->since_pin, err);
    if (wants_readable) s->sources.rules = rules_hold(t->set->rules);
    pthread_mutex_unlock(&t->set->state_mu);
    if (is_refused(s)) return table_check_exists(t, err);
    const bool wants_one_time = status == 0 && s->plan.scope.times == ITER_AT;
    return wants_one_time && s->sources.schema_version->is_drop &&
                   s->sources.schema_version->since <= s->pin.time
               ? table_check_exists(t, err)
               : status;
}

/* -EAGAIN if a family has been added meanwhile, which the scan should have read too. */
static int try_to_open(struct varve_table *table, const struct varve_query *query,
                       const struct iter_scope *scope, struct region_scan **out, vv_error *err) {
    const struct varve_schema *const schema = table->schema;
    uint64_t family_bits = 0;
    if (selection_families(schema, query, &family_bits, err) < 0) return vv_error_code(err);
    struct region_scan *const s = scan_new(table, query, family_bits, scope);
    if (!s) return vv_fail_memory(err);
    int status = start(s, query->kind == VARVE_SCAN_HISTORY, err);
    if (status == 0 && s->sources.schema_version->schema->family_count != schema->family_count)
        status = -EAGAIN;
    if (status < 0)
        region_scan_close(s);
    else
        *out = s;
    return status;
}

static int open_scan(struct varve_table *table, const struct varve_query *query, bool all_stored,
                     struct region_scan **out, vv_error *err) {
    static const enum iter_times times[] = {[VARVE_SCAN_CELLS] = ITER_AT,
                                            [VARVE_SCAN_HISTORY] = ITER_UP_TO,
                                            [VARVE_SCAN_CHANGES] = ITER_CHANGED};
    if (query->as_of < 0) return vv_fail(err, -ERANGE, "that time is before 1970");
    if ((unsigned)query->kind > VARVE_SCAN_CHANGES)
        return vv_fail(err, -EINVAL, "unknown kind of scan");
    const struct iter_scope scope = {
        .one_row = query->one_row,
        .bypasses_cache = all_stored,
        .defers_values = true,
        .times = all_stored ? ITER_UP_TO : times[query->kind],
        .since = query->kind == VARVE_SCAN_CHANGES ? query->since : 0,
        .as_of = query->as_of,
    };
    int status = region_set_settle(table->set, VV_MAX(scope.since, scope.as_of), err);
    if (status < 0) return status;
    while ((status = try_to_open(table, query, &scope, out, err)) == -EAGAIN) continue;
    return status;
}

int region_scan_open(struct varve_table *table, const struct varve_query *query,
                     struct region_scan **out, vv_error *err) {
    /* Not for the catalog, which a node reads with locks held. */
    if (table->id != CATALOG_TABLE && shared_check_lease(table->set, err) < 0)
        return vv_error_code(err);
    return open_scan(table, query, false, out, err);
}

int region_scan_open_stored(struct varve_table *table, const struct varve_query *query,
                            struct region_scan **out, vv_error *err) {
    return open_scan(table, query, true, out, err);
}

/* The rows that all the regions at hand have. A clone's boundaries are not its ancestors'. */
struct stretch {
    vv_slice from_row;
    vv_slice end_row;
};

static struct stretch stretch_of(const struct scan_sources *sources) {
    struct stretch rows = {sources->region->from_row, sources->region->end_row};
    for (size_t i = 0; i < sources->ancestor_count; i++) {
        const struct region *const r = sources->ancestors[i].region;
        if (slice_compare(rows.from_row, r->from_row) < 0) rows.from_row = r->from_row;
        if (!slice_end_within(rows.end_row, r->end_row)) rows.end_row = r->end_row;
    }
    return rows;
}

static struct reader_plan rest_of_stretch(const struct region_scan *s) {
    const struct stretch rows = stretch_of(&s->sources);
    struct reader_plan rest = rest_of(s);
    if (!slice_end_within(rest.scope.end_row, rows.end_row)) rest.scope.end_row = rows.end_row;
    if (s->is_reverse && slice_compare(rest.from_row, rows.from_row) < 0)
        rest.from_row = rows.from_row;
    return rest;
}

/* A scan may be told to start where its range ends, which may be in a neighbour. */
static int reach_files(const struct region_scan *s, const struct reader_plan *rest, vv_error *err) {
    const struct scan_sources *const sources = &s->sources;
    if (!slice_before_end(rest->from_row, rest->scope.end_row)) return 0;
    if (sources->region->is_remote) return shared_refuse(sources->table, sources->region, err);
    return ancestors_load_remote(sources->ancestors, sources->ancestor_count, s->epoch, err);
}

static int open_families(struct region_scan *s, const struct reader_plan *plan, vv_error *err) {
    for (size_t i = 0; i < s->family_count; i++)
        if (family_scan_open(&s->families[i], &s->sources, plan, err) < 0)
            return vv_error_code(err);
    return 1;
}

static int cross(struct region_scan *s, vv_slice border, vv_error *err) {
    buf_set(&s->border, border);
    if (buf_check(&s->border, err) < 0) return vv_error_code(err);
    let_go(s);
    pthread_mutex_lock(&s->sources.table->set->state_mu);
    hold_locked(s);
    pthread_mutex_unlock(&s->sources.table->set->state_mu);
    return 0;
}

/* These two open the families on more rows, or return 0 if there are none. */

static int go_forward(struct region_scan *s, bool has_begun, vv_error *err) {
    if (has_begun) {
        if (s->plan.scope.one_row) return 0;
        const vv_slice end_row = stretch_of(&s->sources).end_row;
        if (slice_end_within(s->plan.scope.end_row, end_row)) return 0;
        if (cross(s, end_row, err) < 0) return vv_error_code(err);
    }
    const struct reader_plan rest = rest_of_stretch(s);
    return reach_files(s, &rest, err) < 0 ? vv_error_code(err) : open_families(s, &rest, err);
}

/* Finds the previous row. It is then read forward, since whether a cell is visible depends on those
 * before it in its row. */
static int go_back(struct region_scan *s, vv_error *err) {
    close_families(s);
    for (;;) {
        struct reader_plan rest = rest_of_stretch(s);
        if (reach_files(s, &rest, err) < 0) return vv_error_code(err);
        buf_clear(&s->row);
        for (size_t i = 0; i < s->family_count; i++)
            if (family_scan_find_last_row(&s->families[i], &s->sources, &rest, &s->row, err) < 0)
                return vv_error_code(err);
        if (s->row.len > 0 && slice_compare(buf_slice(&s->row), rest.from_row) >= 0) {
            buf_set(&s->border, buf_slice(&s->row));
            buf_put_u8(&s->row, 0);
            if (s->border.failed || s->row.failed) return vv_fail_memory(err);
            rest.from_row = buf_slice(&s->border);
            rest.scope.end_row = buf_slice(&s->row);
            rest.scope.one_row = true;
            return open_families(s, &rest, err);
        }
        const vv_slice from_row = stretch_of(&s->sources).from_row;
        if (slice_compare(from_row, s->plan.from_row) <= 0) return 0;
        if (cross(s, from_row, err) < 0) return vv_error_code(err);
    }
}

static struct family_scan *first_family(struct region_scan *s) {
    struct family_scan *first = NULL;
    for (struct family_scan *f = s->families; f < s->families + s->family_count; f++)
        if (f->has_cell && (!first || slice_compare(f->reader.source->cell.row,
                                                    first->reader.source->cell.row) < 0))
            first = f;
    return first;
}

/* A repair has kept the cell, but its value is lost. */
static int yield_lost_value(const struct region_scan *s, struct varve_cell *cell, vv_error *err) {
    const vv_slice row = cell->column.row;
    if (s->wants_values)
        return vv_fail(err, -EBADMSG, "a value in row '%.*s' was lost to damage",
                       (int)VV_MIN(row.len, VARVE_MAX_NAME), (const char *)row.ptr);
    cell->is_blob = false;
    cell->value = (vv_slice){NULL, cell->blob.size};
    return 1;
}

static int step(struct region_scan *s, struct varve_cell *cell, vv_error *err) {
    bool has_begun = s->yielded != NULL;
    if (has_begun && family_scan_advance(s->yielded, &s->sources, err) < 0)
        return vv_error_code(err);
    for (; (s->yielded = first_family(s)) == NULL; has_begun = true) {
        const int has_more = s->is_reverse ? go_back(s, err) : go_forward(s, has_begun, err);
        if (has_more <= 0) return has_more;
    }
    if (s->wants_values && iter_fetch(s->yielded->reader.source, err) < 0)
        return vv_error_code(err);
    if (family_scan_yield(s->yielded, cell, err) < 0) return vv_error_code(err);
    if (is_discarded(cell) && s->wants_values && s->plan.scope.times == ITER_AT)
        return vv_fail(err, -ENODATA, "the content of that time has been discarded");
    const bool is_lost =
        cell->is_blob && cell->blob.pack == LOST_PACK && cell->blob.record == LOST_VALUE_RECORD;
    return is_lost ? yield_lost_value(s, cell, err) : 1;
}

int region_scan_next(struct region_scan *scan, struct varve_cell *cell, vv_error *err) {
    if (scan->status < 0) return vv_fail(err, scan->status, "the scan has already failed");
    if (scan->status > 0) scan->status = step(scan, cell, err);
    /* After the step: with a destroyed clone's files gone, it may have found an inherited cell that
     * the clone had hidden. */
    if (is_refused(scan)) scan->status = table_check_exists(scan->sources.table, err);
    if (scan->status >= 0) return scan->status;
    const struct scan_sources *const sources = &scan->sources;
    scan->status = ancestors_explain_failure(sources->ancestors, sources->ancestor_count, err);
    return vv_wrap(err, "read table '%s'", sources->table->schema->name);
}

void region_scan_close(struct region_scan *scan) {
    if (!scan) return;
    struct region_set *const set = scan->sources.table->set;
    let_go(scan);
    rules_release(scan->sources.rules);
    retention_unpin(set, &scan->pin);
    if (scan->plan.scope.times == ITER_CHANGED) retention_unpin(set, &scan->since_pin);
    buf_free(&scan->border);
    buf_free(&scan->row);
    free(scan);
}
