/* Opening .tables, and reading its nodes. */
#include "fs/tables/table_files.h"

#include <stdio.h>
#include <stdlib.h>

#include "fs/core/rows.h"
#include "fs/tables/keys.h"
#include "fs/tables/open_files.h"
#include "fs/tables/tables_state.h"
#include "fs/views/time_text.h"
#include "table/system_tables.h"

#define LONG_KEY_BYTES (16 * VV_MIB)
#define WINDOWS_BYTES (32 * VV_MIB)

enum {
    MAX_SCANS = 2
};

int tables_open(struct fs *fs, struct held_times *held_times, bool is_shared, struct tables **out,
                vv_error *err) {
    struct varve *const db = fs_rows(fs)->db;
    struct varve_status status;
    if (system_outline(db, &status, err) < 0) return vv_error_code(err);
    struct tables *const t = calloc(1, sizeof *t);
    if (!t) return vv_fail_memory(err);
    t->db = db;
    t->access = (struct access_rules){.fs = fs, .owner = getuid(), .is_shared = is_shared};
    t->held_times = held_times;
    t->created = status.created;
    sem_init(&t->scans, 0, MAX_SCANS);
    pthread_mutex_init(&t->bulk_mu, NULL);
    pthread_mutex_init(&t->mu, NULL);
    list_init(&t->files);
    list_init(&t->listings);
    if (paths_open(&t->paths, err) < 0 || cache_new(LONG_KEY_BYTES, &t->long_keys, err) < 0 ||
        cache_new(WINDOWS_BYTES, &t->windows, err) < 0) {
        tables_close(t);
        return vv_error_code(err);
    }
    *out = t;
    return 0;
}

void tables_close(struct tables *t) {
    if (!t) return;
    open_files_abandon(t);
    listings_abandon(t);
    cache_free(t->windows);
    cache_free(t->long_keys);
    paths_close(&t->paths);
    pthread_mutex_destroy(&t->mu);
    pthread_mutex_destroy(&t->bulk_mu);
    sem_destroy(&t->scans);
    free(t);
}

int tables_enter(struct tables *t, uint64_t dir, int64_t time, struct node *out) {
    struct table_path *const path =
        path_add_origin(&t->paths, (struct origin){dir, time}, TABLES_NAME);
    struct table_location at;
    const int rc = path ? location_of(t, path, &at) : -ENOMEM;
    if (rc == 0) *out = location_node(&at, path);
    path_release(path);
    return rc;
}

int tables_parent(struct tables *t, uint64_t id, uint64_t *out) {
    struct table_path *const path = path_find(&t->paths, id);
    if (!path) return -ESTALE;
    *out = path->parent ? path->parent->id : path->origin.dir;
    path_release(path);
    return 0;
}

/* Returns 1 unless it is a directory that only cells make, and has none for the caller. */
static int is_there(const struct resolved_path *s, struct caller caller, bool is_creating) {
    const enum level level = s->at.level;
    if (level < LEVEL_ROW || level_type(level) != S_IFDIR || s->path->is_kept) return 1;
    if (is_creating && location_check(&s->at, caller, W_OK) == 0) return 1;
    return keys_exist(&s->at, s->path, location_visibility(&s->at, caller, R_OK));
}

int tables_lookup(struct tables *t, struct caller caller, struct fs_name name, bool is_creating,
                  struct node *out) {
    struct resolved_path s;
    int rc = resolved_path_of_name(t, caller, name, &s);
    if (rc < 0) return rc == -EINVAL ? -ENOENT : rc;
    rc = location_check(&s.at, caller, F_OK);
    if (rc == 0 && (rc = is_there(&s, caller, is_creating)) >= 0)
        rc = rc ? resolved_path_describe(&s, caller, out) : -ENOENT;
    path_release(s.path);
    return rc;
}

bool tables_can_grow(struct tables *t, uint64_t dir) {
    struct table_path *const path = path_find(&t->paths, dir);
    const bool can_grow = path && path->origin.dir == FS_ROOT_ID && path->level >= LEVEL_TABLE &&
                          path->level <= LEVEL_ROW;
    path_release(path);
    return can_grow;
}

int tables_getattr(struct tables *t, struct caller caller, uint64_t id, struct node *out) {
    struct resolved_path s;
    int rc = resolved_path_of_node(t, id, &s);
    if (rc < 0) return rc;
    rc = resolved_path_describe(&s, caller, out);
    if (rc == -ENOENT) { /* A deleted cell can still be read by those who have it open. */
        const struct open_files open = open_files_summary(&s, caller);
        out->attr.nlink = 0;
        out->attr.size = open.size;
        rc = open.is_open ? 0 : -ESTALE;
    }
    path_release(s.path);
    return rc;
}

int tables_readlink(struct tables *t, uint64_t id, char out[static FS_MAX_TARGET + 1]) {
    struct resolved_path s;
    int rc = resolved_path_of_node(t, id, &s);
    if (rc < 0) return rc;
    const int64_t kept = level_type(s.at.level) == S_IFLNK ? location_kept_time(&s.at) : 0;
    char time[TIME_TEXT_SIZE];
    time_format(kept, time);
    if (s.at.level == LEVEL_TIME_LINK)
        memcpy(out, time, sizeof time);
    else
        (void)snprintf(out, FS_MAX_TARGET + 1, "../../%s/" TABLES_NAME "/%s", time,
                       (const char *)s.path->key.ptr);
    path_release(s.path);
    return kept ? 0 : -ESTALE;
}

int tables_check_writable(struct tables *t, struct caller caller, uint64_t id) {
    struct resolved_path s;
    int rc = resolved_path_of_node(t, id, &s);
    if (rc == 0) rc = location_check(&s.at, caller, W_OK);
    path_release(s.path);
    return rc;
}
