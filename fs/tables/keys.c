#include "fs/tables/keys.h"

enum {
    MAX_REPEATS = 64 /* Cells of one key to step over, before a new scan is the faster way. */
};

struct varve_query keys_query(const struct table_location *at, uint64_t families) {
    struct varve_query query = {
        .from_row = at->from_row, .to_row = at->to_row, .prefix = at->prefix};
    if (at->level >= LEVEL_ROW)
        query = (struct varve_query){.from_row = at->column.row, .one_row = true};
    query.as_of = at->as_of;
    query.lengths_only = true;
    query.kind = location_is_history(at) ? VARVE_SCAN_HISTORY : VARVE_SCAN_CELLS;
    if (at->level >= LEVEL_CELL) {
        query.columns = &at->column;
        query.column_count = 1;
    } else {
        query.families = at->level == LEVEL_FAMILY ? UINT64_C(1) << at->column.family : families;
    }
    return query;
}

static void start_at(struct varve_query *query, enum level level, vv_slice key) {
    if (level == LEVEL_ROW) {
        if (slice_compare(key, query->from_row) > 0) query->from_row = key;
    } else if (level != LEVEL_VERSION) {
        query->from_qualifier = key;
    } else if (key.len > 0) {
        query->has_version_range = true;
        query->min_version = INT64_MIN;
        query->max_version = put_id_of_key(key).version;
    }
}

static vv_slice key_of(const struct varve_cell *cell, enum level level,
                       uint8_t space[static PUT_ID_KEY_SIZE]) {
    if (level == LEVEL_VERSION)
        return put_id_key((struct put_id){cell->version, cell->committed}, space);
    return level == LEVEL_ROW ? cell->column.row : cell->column.qualifier;
}

struct visit {
    const struct table_location *dir;
    struct visibility visibility;
    key_visitor *visit;
    void *context;
    struct buf next; /* The lowest key that has not been visited. */
    bool is_done;
};

static int scan_on(struct visit *v) {
    const enum level level = location_child_level(v->dir);
    struct varve_query query = keys_query(v->dir, v->visibility.families);
    start_at(&query, level, buf_slice(&v->next));
    struct varve_scan *scan = NULL;
    int rc = location_scan(v->dir, &query, &scan);
    if (rc < 0) return rc;
    vv_error err;
    int found = 1;
    for (unsigned repeats = 0; found > 0 && rc == 0 && repeats < MAX_REPEATS;) {
        struct varve_cell cell;
        uint8_t space[PUT_ID_KEY_SIZE];
        found = varve_scan_next(scan, &cell, &err);
        if (found <= 0) break;
        const vv_slice key = key_of(&cell, level, space);
        if (slice_compare(key, buf_slice(&v->next)) < 0) {
            repeats += level != LEVEL_VERSION; /* No scan can start within a version. */
            continue;
        }
        if (!visibility_includes(&v->visibility, v->dir, cell.column.family, cell.committed))
            continue;
        repeats = 0;
        buf_set(&v->next, key);
        buf_put_u8(&v->next, 0);
        rc = v->next.failed ? -ENOMEM : v->visit(v->context, key);
    }
    location_end_scan(v->dir, scan);
    v->is_done = found == 0;
    return found < 0 ? location_fault(v->dir, &err) : rc;
}

int keys_visit(const struct table_location *dir, struct visibility visibility, vv_slice from,
               key_visitor *visit, void *context) {
    struct visit v = {dir, visibility, visit, context, .is_done = visibility.families == 0};
    buf_put(&v.next, from);
    int rc = v.next.failed ? -ENOMEM : 0;
    while (rc == 0 && !v.is_done) rc = scan_on(&v);
    buf_free(&v.next);
    return rc;
}

/* Looks from the hint on, and makes the cell that it finds the hint. */
static int find_from(const struct table_location *at, struct visibility *visibility,
                     struct qualifier_hint *hint) {
    struct varve_query query = keys_query(at, visibility->families);
    query.from_qualifier = slice_of(hint->bytes, hint->len);
    struct varve_scan *scan = NULL;
    const int rc = location_scan(at, &query, &scan);
    if (rc < 0) return rc;
    vv_error err;
    struct varve_cell cell;
    int found = varve_scan_next(scan, &cell, &err);
    while (found > 0 && !visibility_includes(visibility, at, cell.column.family, cell.committed))
        found = varve_scan_next(scan, &cell, &err);
    hint->len = found > 0 ? (uint8_t)VV_MIN(cell.column.qualifier.len, sizeof hint->bytes) : 0;
    if (hint->len > 0) memcpy(hint->bytes, cell.column.qualifier.ptr, hint->len);
    location_end_scan(at, scan);
    return found < 0 ? location_fault(at, &err) : found;
}

int keys_exist(const struct table_location *at, struct table_path *path,
               struct visibility visibility) {
    if (at->level >= LEVEL_FAMILY) visibility.families &= UINT64_C(1) << at->column.family;
    if (visibility.families == 0) return 0;
    if (!path) return find_from(at, &visibility, &(struct qualifier_hint){0});
    pthread_mutex_lock(&at->tables->mu);
    struct qualifier_hint hint = path->hint;
    pthread_mutex_unlock(&at->tables->mu);
    const bool skips_some = hint.len > 0;
    int found = find_from(at, &visibility, &hint);
    if (found == 0 && skips_some) found = find_from(at, &visibility, &hint);
    pthread_mutex_lock(&at->tables->mu);
    path->hint = hint;
    pthread_mutex_unlock(&at->tables->mu);
    return found;
}
