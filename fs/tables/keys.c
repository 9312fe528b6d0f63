#include "fs/tables/keys.h"

#include <stdlib.h>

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

/* ---- Keys that are too long for a name ---- */

struct long_key {
    struct cache_item item;
    size_t len;
    uint8_t bytes[];
};

static void destroy(struct cache_item *item) {
    free(VV_CONTAINER(item, struct long_key, item));
}

static void remember_key(struct tables *t, vv_slice key, struct cache_key digest) {
    struct long_key *const known = malloc(sizeof *known + key.len);
    if (!known) return;
    known->item = (struct cache_item){.bytes = sizeof *known + key.len, .destroy = destroy};
    known->len = key.len;
    memcpy(known->bytes, key.ptr, key.len);
    cache_release(t->long_keys, cache_add(t->long_keys, digest, &known->item));
}

void long_keys_note(struct tables *t, vv_slice key) {
    remember_key(t, key, key_digest(key));
}

static bool recall(struct tables *t, struct cache_key digest, vv_slice start, struct buf *out) {
    struct cache_item *const item = cache_find(t->long_keys, digest);
    if (!item) return false;
    const struct long_key *const known = VV_CONTAINER(item, struct long_key, item);
    const bool fits = slice_starts_with(slice_of(known->bytes, known->len), start);
    if (fits) buf_set(out, slice_of(known->bytes, known->len));
    cache_release(t->long_keys, item);
    return fits;
}

enum {
    SEARCH_FOUND = 1,
    SEARCH_PASSED,
};

struct search {
    vv_slice start;
    struct cache_key digest;
    struct buf found;
};

static int try_key(void *context, vv_slice key) {
    struct search *const s = context;
    if (!slice_starts_with(key, s->start)) return SEARCH_PASSED;
    const struct cache_key digest = key_digest(key);
    if (digest.object != s->digest.object || digest.part != s->digest.part) return 0;
    buf_set(&s->found, key);
    return SEARCH_FOUND;
}

/* Names tend to be used in order, so the search begins at the last one that was. */
static int search(const struct table_location *dir, struct cache_key last,
                  struct visibility visibility, struct search *s) {
    struct buf from = {0};
    int rc = 0;
    if (recall(dir->tables, last, s->start, &from) && !from.failed)
        rc = keys_visit(dir, visibility, buf_slice(&from), try_key, s);
    buf_free(&from);
    if (rc == 0 || rc == SEARCH_PASSED) rc = keys_visit(dir, visibility, s->start, try_key, s);
    if (rc != SEARCH_FOUND) return rc < 0 ? rc : -ENOENT;
    if (!s->found.failed) remember_key(dir->tables, buf_slice(&s->found), s->digest);
    return 0;
}

int long_keys_find(const struct table_location *dir, struct table_path *path,
                   struct visibility visibility, struct cache_key digest, struct buf *key) {
    struct tables *const t = dir->tables;
    pthread_mutex_lock(&t->mu);
    const struct cache_key last = path->last_long_key;
    path->last_long_key = digest;
    pthread_mutex_unlock(&t->mu);

    struct search s = {.start = buf_slice(key), .digest = digest};
    const int rc = recall(t, digest, s.start, &s.found) ? 0 : search(dir, last, visibility, &s);
    buf_free(key);
    *key = s.found;
    return rc == 0 && key->failed ? -ENOMEM : rc;
}
