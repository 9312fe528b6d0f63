#include "fs/undo/purge_report.h"

#include <xxhash.h>

#include "fs/history/links.h"

/* Equal chunks share a blob, so its name stands for its bytes. 0 for a page of zeros. */
static uint64_t hash_of(const struct varve_cell *cell) {
    if (cell->is_blob)
        return XXH3_64bits_withSeed(&cell->blob.pack, sizeof cell->blob.pack, cell->blob.record) |
               1;
    vv_slice bytes = cell->value;
    while (bytes.len > 0 && bytes.ptr[bytes.len - 1] == 0) bytes.len--;
    return bytes.len ? XXH3_64bits(bytes.ptr, bytes.len) | 1 : 0;
}

int holders_add_pieces(const struct rows *rows, uint64_t id, struct id_map *pieces, vv_error *err) {
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, fs_live(id), FAMILY_BIT(FAMILY_DATA));
    query.kind = VARVE_SCAN_HISTORY;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows_table_of(rows, id), &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        const uint64_t hash = hash_of(&cell);
        if (hash) rc = id_map_set(pieces, hash, true, err);
    }
    varve_scan_close(scan);
    return rc;
}

struct search {
    const struct purge_set *set;
    const struct id_map *pieces;
    const struct purge_request *request;
    uint64_t *count;
    enum purge_holder_kind kind;
    struct id_map reported; /* Inodes. */
    /* Hashes: one purge of a path takes all the inodes that it had. */
    struct id_map reported_paths;
    struct buf path;
};

/* Returns whether the name has a path at that time. */
static int report_name(struct search *s, uint64_t id, struct fs_name name, int64_t time,
                       vv_error *err) {
    const struct subtree all = {{FS_ROOT_ID, time}, ""};
    const int found = links_get_path(s->set->rows, &all, name, &s->path, err);
    if (found <= 0) return found;
    if (s->set->is_dry_run && fs_path_is_within((const char *)s->path.ptr, s->request->path))
        return 0;
    const uint64_t hash = XXH3_64bits(s->path.ptr, s->path.len) | 1;
    const bool is_repeat = id_map_get(&s->reported_paths, hash);
    if (id_map_set(&s->reported, id, true, err) < 0 ||
        id_map_set(&s->reported_paths, hash, true, err) < 0)
        return vv_error_code(err);
    if (is_repeat) return 1;
    ++*s->count;
    const struct purge_holder holder = {s->kind, (const char *)s->path.ptr, time};
    const int rc = s->request->visit ? s->request->visit(s->request->context, &holder) : 0;
    return rc < 0 ? vv_fail(err, rc, "cancelled") : 1;
}

static bool is_survivor(const struct search *s, uint64_t id) {
    return id != FS_ROOT_ID && id_map_get(&s->set->inodes, id) & PURGE_ALIVE;
}

static int report_present(struct search *s, uint64_t id, vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = rows_scan_family(s->set->rows, fs_live(id), FAMILY_LINK, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        struct link_name link;
        rc = rows_decode_link(&cell, &link.dir, link.name, err);
        if (rc >= 0 && !(s->kind == PURGE_SAME_FILE && is_survivor(s, link.dir)))
            rc = report_name(s, id, link_name_of(&link), VARVE_PRESENT, err);
    }
    varve_scan_close(scan);
    return rc;
}

/* Ends the listing once it has found a path. */
static int report_past(void *context, const struct path_binding *link, vv_error *err) {
    struct search *const s = context;
    const struct rows *const rows = s->set->rows;
    /* The last time, for a restore gives files their names before it gives them a path. */
    struct moment last = {0};
    const int64_t end = VV_MIN(link->period.until, s->set->now.time + 1);
    int rc = moment_pin_nearest(rows, moment_before, end, &last, err);
    if (rc > 0)
        rc = last.time < link->period.from ? 0
                                           : report_name(s, link->id, link->name, last.time, err);
    moment_unpin(&last);
    return rc;
}

/* A directory that has left stands for what it held. */
static int report_later_name(void *context, const struct path_binding *link, vv_error *err) {
    const struct search *const s = context;
    if (id_map_get(&s->set->inodes, link->name.dir) & PURGE_LEFT) return 0;
    const int rc = report_past(context, link, err);
    return VV_MIN(rc, 0);
}

static bool is_new_holder(const struct search *s, const struct varve_cell *cell) {
    const uint64_t id = rows_id_of(cell->column.row);
    return id_map_get(s->pieces, hash_of(cell)) && !id_map_get(&s->reported, id) &&
           !id_map_get(&s->set->inodes, id);
}

static int search_present(struct search *s, struct varve_table *table, vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(table, &(struct varve_query){.families = FAMILY_BIT(FAMILY_DATA)},
                             &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0)
        if (is_new_holder(s, &cell)) rc = report_present(s, rows_id_of(cell.column.row), err);
    varve_scan_close(scan);
    return rc;
}

static int search_past(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    struct search *const s = context;
    if (!is_new_holder(s, cell)) return 0;
    const int rc =
        purge_set_list_links(s->set, rows_id_of(cell->column.row), period, report_past, s, err);
    return VV_MIN(rc, 0);
}

static int search_copies(struct search *s, vv_error *err) {
    const struct rows *const rows = s->set->rows;
    const struct history_query query = {
        .cells = {.families = FAMILY_BIT(FAMILY_DATA), .as_of = s->set->now.time},
        .within = ALL_TIME};
    s->kind = PURGE_SAME_CONTENT;
    if (search_present(s, rows->table, err) < 0 || search_present(s, rows->scratch, err) < 0)
        return vv_error_code(err);
    return history_scan(rows, &query, search_past, s, err);
}

int holders_report(const struct purge_set *set, const struct id_map *pieces,
                   const struct purge_request *request, uint64_t *count, vv_error *err) {
    struct search s = {.set = set, .pieces = pieces, .request = request, .kind = PURGE_SAME_FILE};
    s.count = count;
    int rc = 0;
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        if (is_survivor(&s, at->key)) rc = report_present(&s, at->key, err);
        if (at->value & PURGE_LEFT)
            rc = purge_set_list_links(set, at->key, purge_set_after_leaving(set, at->key),
                                      report_later_name, &s, err);
    }
    if (rc >= 0 && pieces->len > 0) rc = search_copies(&s, err);
    id_map_free(&s.reported);
    id_map_free(&s.reported_paths);
    buf_free(&s.path);
    return rc;
}
