#include "fs/undo/purge_report.h"

#include <xxhash.h>

#include "base/cancel.h"
#include "fs/history/dir_links.h"
#include "fs/history/id_set.h"
#include "region/cell/discards.h"

enum {
    HASHES_PER_SEARCH = 1 << 22 /* They take 32 MiB. */
};

/* Equal chunks share a blob, so the blob's address stands for its bytes. Returns 0 for a page of
 * zeros or a marker, which are not worth reporting. */
static uint64_t hash_of(const struct varve_cell *cell) {
    if (is_discarded(cell)) return 0;
    if (cell->is_blob)
        return XXH3_64bits_withSeed(&cell->blob.pack, sizeof cell->blob.pack, cell->blob.record) |
               1;
    vv_slice bytes = cell->value;
    while (bytes.len > 0 && bytes.ptr[bytes.len - 1] == 0) bytes.len--;
    return bytes.len ? XXH3_64bits(bytes.ptr, bytes.len) | 1 : 0;
}

int holders_add_hashes(const struct rows *rows, uint64_t id, struct sorter *content_hashes,
                       vv_error *err) {
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, fs_live(id), FAMILY_BIT(FAMILY_DATA));
    query.kind = VARVE_SCAN_HISTORY;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows_table_of(rows, id), &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        const uint64_t hash = hash_of(&cell);
        if (!hash) continue;
        buf_put_u64(sorter_new_record(content_hashes), hash);
        rc = sorter_add(content_hashes, err);
    }
    varve_scan_close(scan);
    return rc;
}

struct search {
    struct purge_set *set;
    VEC(uint64_t) hashes; /* Of content, in order: those that are being searched for. */
    const struct purge_request *request;
    uint64_t *count;
    enum purge_holder_kind kind;
    uint64_t live_id;       /* The inode whose present names are being listed. */
    struct id_map reported; /* Inodes, by key_in_tree. */
    struct id_set matching; /* Those that have had one of the hashes, in the trees so far. */
    /* Hashes: one purge of a path takes all the inodes that it had. */
    struct id_map reported_paths;
    struct moment now; /* After the erasure. */
    struct dir_links links;
    struct link_name link;
    struct buf path;
    struct buf mount_path;
};

static uint64_t key_in_tree(const struct search *s, uint64_t id) {
    return (uint64_t)s->set->selected << FS_ID_BITS | id;
}

static bool select_tree(struct search *s, size_t place) {
    if (!purge_set_select(s->set, place)) return false;
    dir_links_free(&s->links);
    s->links = (struct dir_links){.rows = s->set->rows, .as_of = s->now.time};
    return true;
}

/* Directories without history, and those made since `now`, are known only to the present. */
static int find_present_name(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err) {
    struct search *const s = context;
    struct dir_link held;
    int found = dir_links_at(&s->links, (struct fs_ref){dir.id, s->now.time}, &held, err);
    *out = held.name;
    if (found != 0) return found;
    found = rows_get_link(s->set->rows, dir, &s->link.dir, s->link.name, err);
    *out = link_name_of(&s->link);
    return found;
}

/* Returns whether the name has a path at that time. */
static int report_name(struct search *s, uint64_t id, struct fs_name name, int64_t time,
                       vv_error *err) {
    const struct subtree all = {{FS_ROOT_ID, time}, ""};
    const struct climber climber = time == VARVE_PRESENT ? (struct climber){find_present_name, s}
                                                         : dir_links_climber(&s->links);
    const int found = climber_get_path(climber, &all, name, &s->path, err);
    if (found <= 0) return found;
    if (s->set->is_dry_run && fs_path_is_within((const char *)s->path.ptr, s->request->path))
        return 0;
    if (tree_get_mount_path(s->set->tree, (const char *)s->path.ptr, &s->mount_path, err) < 0)
        return vv_error_code(err);
    const char *const path = (const char *)s->mount_path.ptr;
    const uint64_t hash = XXH3_64bits(path, strlen(path)) | 1;
    const bool is_repeat = id_map_get(&s->reported_paths, hash);
    if (id_map_set(&s->reported, key_in_tree(s, id), true, err) < 0 ||
        id_map_set(&s->reported_paths, hash, true, err) < 0)
        return vv_error_code(err);
    if (is_repeat) return 1;
    ++*s->count;
    const struct purge_holder holder = {s->kind, path, time};
    const int rc = s->request->visit ? s->request->visit(s->request->context, &holder) : 0;
    return cancel_if_negative(rc, err) < 0 ? rc : 1;
}

static bool is_survivor(const struct search *s, uint64_t id) {
    return id != FS_ROOT_ID && purge_set_flags(s->set, id) & PURGE_ALIVE;
}

static int report_live_name(void *context, struct fs_name name, vv_error *err) {
    struct search *const s = context;
    if (s->kind == PURGE_SAME_FILE && is_survivor(s, name.dir)) return 0;
    const int rc = report_name(s, s->live_id, name, VARVE_PRESENT, err);
    return VV_MIN(rc, 0);
}

static int report_present(struct search *s, uint64_t id, vv_error *err) {
    s->live_id = id;
    return links_list(s->set->rows, fs_live(id), report_live_name, s, err);
}

/* Ends the listing once it has found a path. */
static int report_past(void *context, const struct path_binding *link, vv_error *err) {
    struct search *const s = context;
    const struct rows *const rows = s->set->rows;
    if (purge_set_is_before_fork(s->set, link->period)) return 0;
    /* Use the last time of the period, because a restore gives staged files their names before any
     * path leads to them. */
    struct moment last = {0};
    const int64_t end = VV_MIN(link->period.until, s->set->now.time + 1);
    int rc = moment_pin_nearest(rows, moment_before, end, &last, err);
    if (rc > 0)
        rc = last.time < link->period.from ? 0
                                           : report_name(s, link->id, link->name, last.time, err);
    moment_unpin(&last);
    return rc;
}

/* If the directory has left too, it is reported in place of all that it held. */
static int report_later_name(void *context, const struct path_binding *link, vv_error *err) {
    const struct search *const s = context;
    if (purge_set_flags(s->set, link->name.dir) & PURGE_LEFT) return 0;
    const int rc = report_past(context, link, err);
    return VV_MIN(rc, 0);
}

static int compare_hashes(const void *left, const void *right) {
    return VV_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int is_new_holder(struct search *s, const struct varve_cell *cell, vv_error *err) {
    const uint64_t id = rows_id_of(cell->column.row);
    const uint64_t hash = hash_of(cell);
    if (!bsearch(&hash, s->hashes.at, s->hashes.len, sizeof hash, compare_hashes) ||
        purge_set_flags(s->set, id))
        return false;
    if (fs_keeps_history(id) && id_set_add(&s->matching, id, err) < 0) return vv_error_code(err);
    return !id_map_get(&s->reported, key_in_tree(s, id));
}

static int search_present(struct search *s, struct varve_table *table,
                          const struct varve_query *query, vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(table, query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        rc = is_new_holder(s, &cell, err);
        if (rc > 0) rc = report_present(s, rows_id_of(cell.column.row), err);
        if (rc >= 0) rc = cancel_check(err);
    }
    varve_scan_close(scan);
    return rc;
}

static int search_past(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    struct search *const s = context;
    int rc = is_new_holder(s, cell, err);
    if (rc > 0)
        rc =
            purge_set_list_links(s->set, rows_id_of(cell->column.row), period, report_past, s, err);
    return VV_MIN(rc, 0);
}

static int search_rows(struct search *s, struct varve_query cells, vv_error *err) {
    const struct rows *const rows = s->set->rows;
    if (search_present(s, rows->table, &cells, err) < 0) return vv_error_code(err);
    cells.as_of = s->set->now.time;
    const struct history_query query = {.cells = cells, .within = tree_own_times(s->set->tree)};
    return history_scan(rows, &query, search_past, s, err);
}

static int search_inode(struct search *s, uint64_t id, vv_error *err) {
    struct rows_key row;
    return search_rows(s, rows_inode_query(&row, fs_live(id), FAMILY_BIT(FAMILY_DATA)), err);
}

static int search_if_new(void *context, const struct varve_column *changed, vv_error *err) {
    struct search *const s = context;
    const uint64_t id = rows_id_of(changed->row);
    return id_set_has(&s->matching, id) ? 0 : search_inode(s, id, err);
}

/* What a branch has not changed is an ancestor's, and has been searched there. */
static int search_branch(struct search *s, vv_error *err) {
    for (uint64_t id = 0; (id = id_set_next(&s->matching, id));)
        if (search_inode(s, id, err) < 0) return vv_error_code(err);
    return history_list_changes(s->set->rows, FAMILY_BIT(FAMILY_DATA), s->set->tree->forked,
                                s->now.time, search_if_new, s, err);
}

static int search_copies(struct search *s, vv_error *err) {
    const struct varve_query all = {.families = FAMILY_BIT(FAMILY_DATA)};
    s->kind = PURGE_SAME_CONTENT;
    int rc = 0;
    for (size_t i = 0; rc >= 0 && select_tree(s, i); i++) {
        struct varve_table *const scratch = s->set->rows->scratch;
        if (scratch) rc = search_present(s, scratch, &all, err);
        if (rc >= 0) rc = s->set->tree->name ? search_branch(s, err) : search_rows(s, all, err);
    }
    return rc;
}

static int add_hash(void *context, vv_slice record, vv_error *err) {
    struct search *const s = context;
    if (!VEC_PUSH(&s->hashes, load_u64(record.ptr))) return vv_fail_memory(err);
    return s->hashes.len == HASHES_PER_SEARCH;
}

static int search_all_copies(struct search *s, struct sorter *content_hashes, vv_error *err) {
    for (;;) {
        s->hashes.len = 0;
        const int rc = sorter_drain(content_hashes, add_hash, s, err);
        if (rc < 0 || s->hashes.len == 0) return rc;
        if (search_copies(s, err) < 0) return vv_error_code(err);
    }
}

/* A path is reported once, so those of the present come first. */
static int report_kept_inodes(struct search *s, vv_error *err) {
    struct purge_set *const set = s->set;
    int rc = purge_set_judge(set, err);
    for (size_t i = 0; rc >= 0 && i < set->inodes.len; i++) {
        const uint64_t id = set->inodes.at[i].id;
        rc = cancel_check(err);
        if (rc == 0 && is_survivor(s, id)) rc = report_present(s, id, err);
    }
    for (size_t i = 0; rc >= 0 && i < set->inodes.len; i++) {
        const uint64_t id = set->inodes.at[i].id;
        if (set->inodes.at[i].flags & PURGE_LEFT)
            rc = purge_set_list_links(set, id, purge_set_after_leaving(set, id), report_later_name,
                                      s, err);
    }
    return rc;
}

int holders_report(struct purge_set *set, struct sorter *content_hashes,
                   const struct purge_request *request, uint64_t *count, vv_error *err) {
    struct search s = {.set = set, .request = request, .kind = PURGE_SAME_FILE};
    s.count = count;
    int rc = moment_pin(set->rows, VARVE_PRESENT, &s.now, err);
    for (size_t i = 0; rc >= 0 && select_tree(&s, i); i++) rc = report_kept_inodes(&s, err);
    if (rc >= 0) rc = search_all_copies(&s, content_hashes, err);
    VEC_FREE(&s.hashes);
    id_map_free(&s.reported);
    id_map_free(&s.reported_paths);
    dir_links_free(&s.links);
    moment_unpin(&s.now);
    buf_free(&s.path);
    buf_free(&s.mount_path);
    id_set_free(&s.matching);
    return rc;
}
