#include "fs/undo/losses.h"

#include <xxhash.h>

#include "base/cursor.h"

static uint64_t hash_of(const char *path, bool is_directory) {
    return XXH3_64bits_withSeed(path, strlen(path), is_directory) | 1;
}

int losses_add(struct losses *l, const char *path, bool is_directory, vv_error *err) {
    const uint64_t hash = hash_of(path, is_directory);
    if (!l->request->preview || id_map_get(&l->previewed, hash)) return 0;
    if (id_map_set(&l->previewed, hash, true, err) < 0) return vv_error_code(err);
    l->result->names++;
    const int rc = l->request->preview(l->request->context, path, is_directory);
    return rc < 0 ? vv_fail(err, rc, "cancelled") : 0;
}

/* ---- Inside ---- */

struct preview {
    struct losses *losses;
    bool top_stays; /* Of the binding at hand. That happens if only a parent was renamed. */
    vv_error *err;
};

static int preview_binding(void *context, const struct path_binding *binding) {
    struct preview *const p = context;
    const struct purge_set *const set = p->losses->set;
    if (binding->id == FS_ROOT_ID) return 0;
    if (strcmp(binding->path, p->losses->request->path) == 0) {
        uint64_t live = 0;
        if (rows_get_entry(set->rows, fs_live(binding->name.dir), binding->name.name, &live,
                           p->err) < 0)
            return vv_error_code(p->err);
        p->top_stays =
            !purge_set_has_top(set, binding->name, binding->id) ||
            (live == binding->id && purge_set_after_leaving(set, live).from != VARVE_FOREVER);
    }
    if (p->top_stays && !purge_set_has_inode(set, binding->id)) return 0;
    return losses_add(p->losses, binding->path, S_ISDIR(binding->type), p->err);
}

/* ---- Outside ---- */

/* A way from an inode that loses a name towards the root. */
struct trail {
    struct losses *losses;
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
    return !purge_set_has_inode(erased->losses->set, binding->id);
}

static int add_path(struct trail *top, const char *path, vv_error *err) {
    struct losses *const l = top->losses;
    if (fs_path_is_within(path, l->request->path)) return 0;
    if (losses_add(l, path, top->is_directory, err) < 0) return vv_error_code(err);
    const uint64_t hash = hash_of(path, top->is_directory);
    if (!top->is_erased || id_map_get(&l->searched, hash) >= (uint64_t)top->until) return 0;
    int rc = history_path_list(l->set->rows, path, l->set->now.time, is_kept_version, top, err);
    if (rc > 0) {
        buf_put_sized(&l->former, slice_of(path, strlen(path) + 1));
        if (buf_check(&l->former, err) < 0) return vv_error_code(err);
    }
    const int64_t until = rc > 0 || !top->is_directory ? VARVE_FOREVER : top->until;
    return rc < 0 ? rc : id_map_set(&l->searched, hash, (uint64_t)until, err);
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
    return purge_set_list_links(here.losses->set, link->name.dir, link->period, follow_link, &here,
                                err);
}

/* An inode that stays loses its names in erased directories, whatever those were called. */
static int follow_link_if_lost(void *context, const struct path_binding *link, vv_error *err) {
    const struct trail *const start = context;
    const bool is_lost =
        start->is_erased || purge_set_has_inode(start->losses->set, link->name.dir);
    return is_lost ? follow_link(context, link, err) : 0;
}

int losses_find(struct losses *l, vv_error *err) {
    const struct purge_set *const set = l->set;
    int rc = 0;
    if (set->is_dry_run)
        rc = history_path_walk(set->rows, l->request->path, set->now.time, preview_binding,
                               &(struct preview){.losses = l, .err = err}, err);
    for (const struct id_pair *at = NULL; rc >= 0 && (at = id_map_next(&set->inodes, at));) {
        struct trail start = {.losses = l,
                              .is_directory = at->value & PURGE_DIRECTORY,
                              .is_erased = at->value & PURGE_ERASED};
        if (!(at->value & PURGE_INSIDE) || !(start.is_erased || set->is_dry_run)) continue;
        l->result->inodes += set->is_dry_run && start.is_erased;
        rc = purge_set_list_links(set, at->key, ALL_TIME, follow_link_if_lost, &start, err);
    }
    return rc;
}

int losses_report(const struct losses *l, vv_error *err) {
    for (struct cursor c = cursor_over(buf_slice(&l->former)); cursor_more(&c);) {
        const struct purge_holder holder = {PURGE_FORMER_PATH, (const char *)cursor_sized(&c).ptr,
                                            VARVE_PRESENT};
        l->result->holders++;
        const int rc = l->request->visit ? l->request->visit(l->request->context, &holder) : 0;
        if (rc < 0) return vv_fail(err, rc, "cancelled");
    }
    return 0;
}

void losses_free(struct losses *l) {
    id_map_free(&l->previewed);
    id_map_free(&l->searched);
    buf_free(&l->former);
}
