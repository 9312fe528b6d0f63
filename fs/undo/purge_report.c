#include "fs/undo/purge_report.h"

#include <xxhash.h>

#include "base/cursor.h"
#include "fs/history/links.h"

/* Equal chunks share a blob, so the blob's address stands for its bytes. Returns 0 for a page of
 * zeros, which is not worth reporting. */
static uint64_t hash_of(const struct varve_cell *cell) {
    if (cell->is_blob)
        return XXH3_64bits_withSeed(&cell->blob.pack, sizeof cell->blob.pack, cell->blob.record) |
               1;
    vv_slice bytes = cell->value;
    while (bytes.len > 0 && bytes.ptr[bytes.len - 1] == 0) bytes.len--;
    return bytes.len ? XXH3_64bits(bytes.ptr, bytes.len) | 1 : 0;
}

int holders_add_hashes(const struct rows *rows, uint64_t id, struct id_map *content_hashes,
                       vv_error *err) {
    struct rows_key row;
    struct varve_query query = rows_inode_query(&row, fs_live(id), FAMILY_BIT(FAMILY_DATA));
    query.kind = VARVE_SCAN_HISTORY;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int rc = varve_scan_open(rows_table_of(rows, id), &query, &scan, err);
    while (rc >= 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        const uint64_t hash = hash_of(&cell);
        if (hash) rc = id_map_set(content_hashes, hash, true, err);
    }
    varve_scan_close(scan);
    return rc;
}

struct search {
    const struct purge_set *set;
    const struct id_map *content_hashes;
    const struct purge_request *request;
    uint64_t *count;
    enum purge_holder_kind kind;
    uint64_t live_id;       /* The inode whose present names are being listed. */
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
    if (id_map_get(&s->set->inodes, link->name.dir) & PURGE_LEFT) return 0;
    const int rc = report_past(context, link, err);
    return VV_MIN(rc, 0);
}

static bool is_new_holder(const struct search *s, const struct varve_cell *cell) {
    const uint64_t id = rows_id_of(cell->column.row);
    return id_map_get(s->content_hashes, hash_of(cell)) && !id_map_get(&s->reported, id) &&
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

int holders_report(const struct purge_set *set, const struct id_map *content_hashes,
                   const struct purge_request *request, uint64_t *count, vv_error *err) {
    struct search s = {
        .set = set, .content_hashes = content_hashes, .request = request, .kind = PURGE_SAME_FILE};
    s.count = count;
    int rc = 0;
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        if (is_survivor(&s, at->key)) rc = report_present(&s, at->key, err);
        if (at->value & PURGE_LEFT)
            rc = purge_set_list_links(set, at->key, purge_set_after_leaving(set, at->key),
                                      report_later_name, &s, err);
    }
    if (rc >= 0 && content_hashes->len > 0) rc = search_copies(&s, err);
    id_map_free(&s.reported);
    id_map_free(&s.reported_paths);
    buf_free(&s.path);
    return rc;
}

/* ---- Affected paths ---- */

static uint64_t hash_of_path(const char *path, bool is_directory) {
    return XXH3_64bits_withSeed(path, strlen(path), is_directory) | 1;
}

int affected_paths_add(struct affected_paths *a, const char *path, bool is_directory,
                       vv_error *err) {
    const uint64_t hash = hash_of_path(path, is_directory);
    if (!a->request->preview || id_map_get(&a->previewed, hash)) return 0;
    if (id_map_set(&a->previewed, hash, true, err) < 0) return vv_error_code(err);
    a->result->names++;
    const int rc = a->request->preview(a->request->context, path, is_directory);
    return rc < 0 ? vv_fail(err, rc, "cancelled") : 0;
}

/* ---- Those at or below the purged path ---- */

struct preview {
    struct affected_paths *affected;
    /* The path entry at or above the current binding stays, as when only a parent was renamed. */
    bool path_entry_stays;
    vv_error *err;
};

static int preview_binding(void *context, const struct path_binding *binding) {
    struct preview *const p = context;
    const struct purge_set *const set = p->affected->set;
    if (binding->id == FS_ROOT_ID) return 0;
    if (strcmp(binding->path, p->affected->request->path) == 0) {
        uint64_t live = 0;
        if (rows_get_entry(set->rows, fs_live(binding->name.dir), binding->name.name, &live,
                           p->err) < 0)
            return vv_error_code(p->err);
        p->path_entry_stays =
            !purge_set_erases_path_entry(set, binding->name, binding->id) ||
            (live == binding->id && purge_set_after_leaving(set, live).from != VARVE_FOREVER);
    }
    if (p->path_entry_stays && !purge_set_erases_inode(set, binding->id)) return 0;
    return affected_paths_add(p->affected, binding->path, S_ISDIR(binding->type), p->err);
}

/* ---- Those outside it ---- */

/* One step of a path that is followed upwards, from an inode that loses a name to the root. */
struct trail {
    struct affected_paths *affected;
    bool is_directory;
    bool is_erased;
    const struct trail *below; /* NULL at the inode itself, which has no name. */
    const char *name;
    int64_t until; /* The end of the period in which the way existed. */
    unsigned depth;
};

/* A later directory at the path is not a version of the erased one, as a later file may be. */
static int is_kept_version(void *context, const struct path_binding *binding) {
    const struct trail *const erased = context;
    if (S_ISDIR(binding->type) != erased->is_directory ||
        (erased->is_directory && binding->period.from >= erased->until))
        return 0;
    return !purge_set_erases_inode(erased->affected->set, binding->id);
}

static int add_path(struct trail *top, const char *path, vv_error *err) {
    struct affected_paths *const a = top->affected;
    if (fs_path_is_within(path, a->request->path)) return 0;
    if (affected_paths_add(a, path, top->is_directory, err) < 0) return vv_error_code(err);
    const uint64_t hash = hash_of_path(path, top->is_directory);
    if (!top->is_erased || id_map_get(&a->searched, hash) >= (uint64_t)top->until) return 0;
    int rc = history_path_list(a->set->rows, path, a->set->now.time, is_kept_version, top, err);
    if (rc > 0) {
        buf_put_sized(&a->former, slice_of(path, strlen(path) + 1));
        if (buf_check(&a->former, err) < 0) return vv_error_code(err);
    }
    const int64_t until = rc > 0 || !top->is_directory ? VARVE_FOREVER : top->until;
    return rc < 0 ? rc : id_map_set(&a->searched, hash, (uint64_t)until, err);
}

static int add_trail(struct trail *top, vv_error *err) {
    struct buf path = {0};
    for (const struct trail *at = top; at->below; at = at->below) {
        buf_put(&path, slice_of_string(at->name));
        buf_put_u8(&path, at->below->below ? '/' : '\0');
    }
    int rc = buf_check(&path, err);
    if (rc == 0) rc = add_path(top, (const char *)path.ptr, err);
    buf_free(&path);
    return rc;
}

static int follow_link(void *context, const struct path_binding *link, vv_error *err) {
    const struct trail *const below = context;
    struct trail here = *below;
    here.below = below;
    here.name = link->name.name;
    here.until = link->period.until;
    here.depth++;
    if (link->name.dir == FS_ROOT_ID) return add_trail(&here, err);
    if (here.depth >= FS_MAX_DEPTH) return 0; /* No command takes such a path. */
    return purge_set_list_links(here.affected->set, link->name.dir, link->period, follow_link,
                                &here, err);
}

/* An inode that stays loses its names in erased directories, whatever those were called. */
static int follow_link_if_lost(void *context, const struct path_binding *link, vv_error *err) {
    const struct trail *const start = context;
    const bool is_lost =
        start->is_erased || purge_set_erases_inode(start->affected->set, link->name.dir);
    return is_lost ? follow_link(context, link, err) : 0;
}

int affected_paths_find(struct affected_paths *a, vv_error *err) {
    const struct purge_set *const set = a->set;
    int rc = 0;
    if (set->is_dry_run)
        rc = history_path_walk(set->rows, a->request->path, set->now.time, preview_binding,
                               &(struct preview){.affected = a, .err = err}, err);
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        struct trail start = {.affected = a,
                              .is_directory = at->value & PURGE_DIRECTORY,
                              .is_erased = at->value & PURGE_ERASED};
        if (!(at->value & PURGE_INSIDE) || !(start.is_erased || set->is_dry_run)) continue;
        a->result->inodes += set->is_dry_run && start.is_erased;
        rc = purge_set_list_links(set, at->key, ALL_TIME, follow_link_if_lost, &start, err);
    }
    return rc;
}

int affected_paths_report(const struct affected_paths *a, vv_error *err) {
    for (struct cursor c = cursor_over(buf_slice(&a->former)); cursor_more(&c);) {
        const struct purge_holder holder = {PURGE_FORMER_PATH, (const char *)cursor_sized(&c).ptr,
                                            VARVE_PRESENT};
        a->result->holders++;
        const int rc = a->request->visit ? a->request->visit(a->request->context, &holder) : 0;
        if (rc < 0) return vv_fail(err, rc, "cancelled");
    }
    return 0;
}

void affected_paths_free(struct affected_paths *a) {
    id_map_free(&a->previewed);
    id_map_free(&a->searched);
    buf_free(&a->former);
}
