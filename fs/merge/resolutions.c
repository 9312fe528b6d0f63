#include "fs/merge/resolutions.h"

#include <stdio.h>

#include "base/cancel.h"
#include "fs/core/tree_walk.h"
#include "fs/undo/units.h"

enum { /* A map's value has the length of the path above the resolutions. */
    RESOLUTION_BITS = 4,
    RESOLUTION_MASK = (1 << RESOLUTION_BITS) - 1,
};

/* A path in one tree. */
struct named {
    const struct rows *rows;
    struct id_map *map;
    struct inode_version inode; /* Of id 0 if it leads nowhere. */
    uint64_t value;
};

static int mark(const struct named *n, uint64_t id, uint64_t value, vv_error *err) {
    return id_map_set(n->map, id, VV_MAX(value, id_map_get(n->map, id)), err);
}

static int mark_entry(void *context, const struct tree_position *at, vv_error *err) {
    const struct named *const n = context;
    if (cancel_check(err) < 0 || mark(n, at->entry->id, n->value, err) < 0)
        return vv_error_code(err);
    return S_ISDIR(at->entry->type) && fs_keeps_history(at->entry->id);
}

static int leave_directory(void *context, const struct tree_position *at, vv_error *err) {
    (void)context, (void)at, (void)err;
    return 0;
}

static int resolve(struct named *n, const char *path, vv_error *err) {
    const int found = history_path_resolve(n->rows, path, n->inode.as_of, &n->inode.attr, err);
    if (found <= 0) n->inode.attr = (struct fs_attr){0};
    return found;
}

static int holds(void *context, const char *name, vv_error *err) {
    const struct named *const n = context;
    uint64_t id;
    return rows_get_entry(n->rows, (struct fs_ref){n->inode.attr.id, n->inode.as_of}, name, &id,
                          err);
}

static int is_unit(struct named *n, const char *path, vv_error *err) {
    if (!S_ISDIR(n->inode.attr.mode)) return units_is_database(n->rows, &n->inode);
    const char *const slash = strrchr(path, '/');
    if (strcmp(slash ? slash + 1 : path, GIT_DIRECTORY_NAME) == 0) return 1;
    return units_is_directory(holds, n, err);
}

static int mark_tree(struct named *n, struct branch_changes *changes, vv_error *err) {
    static const struct tree_visitor marking = {mark_entry, leave_directory, 0};
    const struct fs_ref top = {n->inode.attr.id, n->inode.as_of};
    if (!top.id) return 0;
    if (mark(n, top.id, n->value | RESOLVE_TOP, err) < 0 ||
        (changes && n->value & RESOLVE_WHOLE && branch_changes_include(changes, top.id, err) < 0))
        return vv_error_code(err);
    return S_ISDIR(n->inode.attr.mode) ? tree_walk(n->rows, top, NULL, &marking, n, err) : 0;
}

/* `changes` is NULL for the parent. A database's journals go with it. */
static int mark_path(struct named *n, const char *path, bool is_database,
                     struct branch_changes *changes, vv_error *err) {
    int rc = mark_tree(n, changes, err);
    for (const char *const *suffix = units_journal_suffixes; rc >= 0 && is_database && *suffix;
         suffix++) {
        char *journal = NULL;
        if (asprintf(&journal, "%s%s", path, *suffix) < 0) return vv_fail_memory(err);
        rc = resolve(n, journal, err);
        free(journal);
        if (rc > 0) rc = mark_tree(n, changes, err);
        if (rc == -ENAMETOOLONG) rc = 0;
    }
    return VV_MIN(rc, 0);
}

static int load_one(struct resolutions *r, const struct counterparts *c,
                    const struct resolution_request *request, vv_error *err) {
    const char *const path = request->path;
    struct named ours = {c->branch, &r->ours, {.as_of = branch_changes_present(c->changes)}, 0};
    struct named theirs = {c->parent, &r->theirs, {.as_of = counterparts_present(c)}, 0};
    if (resolve(&ours, path, err) < 0 || resolve(&theirs, path, err) < 0) return vv_error_code(err);
    struct named *const found = ours.inode.attr.id ? &ours : &theirs;
    if (!found->inode.attr.id)
        return vv_fail(
            err, -ENOENT,
            "neither the branch nor its parent has '%s'; give the path from the tree's root", path);
    const int is_whole = is_unit(found, path, err);
    if (is_whole < 0) return is_whole;
    const bool is_database = is_whole && !S_ISDIR(found->inode.attr.mode);
    const unsigned taking = RESOLVE_TAKE | (is_whole ? RESOLVE_WHOLE : 0);
    ours.value = theirs.value =
        strlen(path) << RESOLUTION_BITS | (request->takes ? taking : RESOLVE_KEEP);
    if (mark_path(&ours, path, is_database, c->changes, err) < 0) return vv_error_code(err);
    return mark_path(&theirs, path, is_database, NULL, err);
}

int resolutions_load(struct resolutions *r, const struct counterparts *c,
                     const struct resolution_request *requests, size_t count, vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (load_one(r, c, &requests[i], err) < 0) return vv_error_code(err);
    return 0;
}

void resolutions_free(struct resolutions *r) {
    id_map_free(&r->ours);
    id_map_free(&r->theirs);
}

unsigned resolutions_for(const struct resolutions *r, uint64_t ours, uint64_t theirs,
                         uint64_t their_dir) {
    const uint64_t own = id_map_get(&r->ours, ours);
    /* Only the branch's own path has had the unchanged parts of a unit included. */
    if (own & RESOLVE_WHOLE) return own & RESOLUTION_MASK;
    uint64_t other = id_map_get(&r->theirs, theirs);
    if (!other) other = id_map_get(&r->theirs, their_dir);
    if (ours) other &= ~(uint64_t)(RESOLVE_WHOLE | RESOLVE_TOP);
    return VV_MAX(own, other) & RESOLUTION_MASK;
}
