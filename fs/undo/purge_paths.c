#include "fs/undo/purge_paths.h"

#include <xxhash.h>

#include "base/cancel.h"
#include "fs/history/merged_walk.h"

int affected_paths_open(struct affected_paths *a, vv_error *err) {
    const struct rows *const rows = &a->set->trees->at[0].rows;
    if (sorter_open(rows, &a->previewed, err) < 0) return vv_error_code(err);
    return sorter_open(rows, &a->former, err);
}

void affected_paths_close(struct affected_paths *a) {
    sorter_close(a->previewed);
    sorter_close(a->former);
    buf_free(&a->mount_path);
}

static int put_mount_path(struct affected_paths *a, struct buf *record, const char *path,
                          vv_error *err) {
    if (tree_get_mount_path(a->set->tree, path, &a->mount_path, err) < 0) return vv_error_code(err);
    buf_put(record, buf_slice(&a->mount_path));
    return 0;
}

int affected_paths_add(struct affected_paths *a, const char *path, bool is_directory,
                       vv_error *err) {
    if (!a->request->preview) return 0;
    struct buf *const record = sorter_new_record(a->previewed);
    buf_put_u32(record, (uint32_t)a->set->selected);
    buf_put_u8(record, !fs_path_is_within(path, a->request->path));
    if (put_mount_path(a, record, path, err) < 0) return vv_error_code(err);
    buf_put_u8(record, is_directory);
    return sorter_add(a->previewed, err);
}

static int walk_paths(const struct purge_set *set, const char *path, period_chooser *choose,
                      path_binding_visitor *visit, void *context, vv_error *err) {
    const struct merged_walk_request walk = {.path = path,
                                             .as_of = set->now.time,
                                             .visits_every_path = true,
                                             .choose = choose,
                                             .visit = visit,
                                             .context = context};
    return merged_walk_run(set->rows, &walk, err);
}

/* ---- Those at or below the purged path ---- */

/* A path entry that goes takes every path below it along. Below one that stays, as when only a
 * parent was renamed, just the erased inodes lose theirs. So there is one walk for each kind. */
struct preview {
    struct affected_paths *affected;
    bool follows_those_that_stay;
    vv_error *err;
};

/* Whether the binding is a path entry that the other walk follows. */
static bool is_for_other_walk(const struct preview *p, const struct path_binding *binding) {
    const struct purge_set *const set = p->affected->set;
    if (!binding->path || strcmp(binding->path, p->affected->request->path) != 0) return false;
    if (binding->id == FS_ROOT_ID) return p->follows_those_that_stay;
    const bool stays = !purge_set_erases_path_entry(set, binding->name, binding->id);
    return stays != p->follows_those_that_stay;
}

static int enter_if_followed(void *context, const struct path_binding *dir, struct period *within) {
    if (is_for_other_walk(context, dir)) *within = (struct period){0};
    return 0;
}

static int preview_binding(void *context, const struct path_binding *binding) {
    const struct preview *const p = context;
    if (binding->id == FS_ROOT_ID || purge_set_is_before_fork(p->affected->set, binding->period) ||
        (p->follows_those_that_stay && !purge_set_erases_inode(p->affected->set, binding->id)))
        return 0;
    if (is_for_other_walk(p, binding)) return 0;
    return affected_paths_add(p->affected, binding->path, S_ISDIR(binding->type), p->err);
}

static int find_inside(struct affected_paths *a, bool follows_those_that_stay, vv_error *err) {
    return walk_paths(a->set, a->request->path, enter_if_followed, preview_binding,
                      &(struct preview){a, follows_those_that_stay, err}, err);
}

/* ---- Those outside it ---- */

/* Climbing from each inode to the root would take quadratic time in a deep tree. So these are found
 * by two walks down from the root, which enter only the directories that can lead to one. */
struct outside {
    struct affected_paths *affected;
    const struct purge_set *set;
    vv_error *err;

    struct id_map ancestors; /* Directories that were ever above a name that is lost. */
    VEC(uint64_t) unclimbed; /* Those whose own links have yet to be read. */

    /* These two are by hash_of_path. */
    struct id_map entered;      /* The directories that the first walk went through. */
    struct id_map erased_until; /* The last time at which the path led to an erased inode. */
};

static uint64_t hash_of_path(const struct path_binding *binding) {
    return XXH3_64bits_withSeed(binding->path, strlen(binding->path), S_ISDIR(binding->type)) | 1;
}

/* An inode that stays loses its names in erased directories, whatever those were called. Only a
 * preview has to show that. */
static bool is_lost(const struct purge_set *set, const struct path_binding *link) {
    const unsigned flags = purge_set_flags(set, link->id);
    return flags & PURGE_INSIDE &&
           (flags & PURGE_ERASED ||
            (set->is_dry_run && purge_set_erases_inode(set, link->name.dir)));
}

static int add_ancestor(void *context, const struct path_binding *link, vv_error *err) {
    struct outside *const o = context;
    if (id_map_get(&o->ancestors, link->name.dir)) return 0;
    if (!VEC_PUSH(&o->unclimbed, link->name.dir)) return vv_fail_memory(err);
    return id_map_set(&o->ancestors, link->name.dir, true, err);
}

static int add_ancestor_if_lost(void *context, const struct path_binding *link, vv_error *err) {
    return is_lost(((struct outside *)context)->set, link) ? add_ancestor(context, link, err) : 0;
}

static int find_ancestors(struct outside *o, vv_error *err) {
    const struct purge_set *const set = o->set;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < set->inodes.len; i++) {
        const struct purge_inode *const inode = &set->inodes.at[i];
        if (inode->flags & PURGE_INSIDE && (inode->flags & PURGE_ERASED || set->is_dry_run))
            rc = purge_set_list_links(set, inode->id, ALL_TIME, add_ancestor_if_lost, o, err);
        while (rc == 0 && o->unclimbed.len > 0)
            rc = purge_set_list_links(set, o->unclimbed.at[--o->unclimbed.len], ALL_TIME,
                                      add_ancestor, o, err);
    }
    return rc;
}

static bool is_outside(const struct outside *o, const struct path_binding *binding) {
    return !fs_path_is_within(binding->path, o->affected->request->path);
}

static int enter_if_ancestor(void *context, const struct path_binding *dir, struct period *within) {
    struct outside *const o = context;
    if (id_map_get(&o->ancestors, dir->id) && is_outside(o, dir))
        return id_map_set(&o->entered, hash_of_path(dir), true, o->err);
    *within = (struct period){0};
    return 0;
}

static int note_if_lost(void *context, const struct path_binding *binding) {
    struct outside *const o = context;
    if (purge_set_is_before_fork(o->set, binding->period) || !is_lost(o->set, binding) ||
        !is_outside(o, binding))
        return 0;
    if (affected_paths_add(o->affected, binding->path, S_ISDIR(binding->type), o->err) < 0)
        return vv_error_code(o->err);
    if (!purge_set_erases_inode(o->set, binding->id)) return 0;
    const uint64_t hash = hash_of_path(binding);
    const uint64_t until = (uint64_t)binding->period.until;
    return id_map_set(&o->erased_until, hash, VV_MAX(until, id_map_get(&o->erased_until, hash)),
                      o->err);
}

static int enter_if_same_path(void *context, const struct path_binding *dir,
                              struct period *within) {
    if (!id_map_get(&((struct outside *)context)->entered, hash_of_path(dir)))
        *within = (struct period){0};
    return 0;
}

/* A later directory at the path is not a version of the erased one, as a later file may be. */
static int note_if_kept_version(void *context, const struct path_binding *binding) {
    const struct outside *const o = context;
    const int64_t until = (int64_t)id_map_get(&o->erased_until, hash_of_path(binding));
    const bool is_directory = S_ISDIR(binding->type);
    if (!until || (is_directory && binding->period.from >= until) ||
        purge_set_erases_inode(o->set, binding->id))
        return 0;
    if (put_mount_path(o->affected, sorter_new_record(o->affected->former), binding->path, o->err) <
        0)
        return vv_error_code(o->err);
    return sorter_add(o->affected->former, o->err);
}

static int find_outside(struct affected_paths *a, vv_error *err) {
    const struct purge_set *const set = a->set;
    struct outside o = {.affected = a, .set = set, .err = err};
    int rc = find_ancestors(&o, err);
    if (rc == 0) rc = walk_paths(set, "", enter_if_ancestor, note_if_lost, &o, err);
    id_map_free(&o.ancestors);
    VEC_FREE(&o.unclimbed);
    if (rc == 0 && o.erased_until.len > 0)
        rc = walk_paths(set, "", enter_if_same_path, note_if_kept_version, &o, err);
    id_map_free(&o.entered);
    id_map_free(&o.erased_until);
    return rc;
}

/* ---- Handing them out ---- */

static int preview_path(void *context, vv_slice record, vv_error *err) {
    const struct affected_paths *const a = context;
    struct cursor c = cursor_over(slice_from(record, sizeof(uint32_t) + sizeof(uint8_t)));
    const char *const path = sorter_take_string(&c);
    a->result->names++;
    return cancel_if_negative(a->request->preview(a->request->context, path, cursor_u8(&c)), err);
}

int affected_paths_find(struct affected_paths *a, vv_error *err) {
    struct purge_set *const set = a->set;
    for (size_t i = 0; purge_set_select(set, i); i++)
        if (find_outside(a, err) < 0 ||
            (set->is_dry_run && (find_inside(a, false, err) < 0 || find_inside(a, true, err) < 0)))
            return vv_error_code(err);
    if (!set->is_dry_run) return 0;
    for (size_t i = 0; i < set->inodes.len; i++)
        a->result->inodes +=
            set->inodes.at[i].flags & PURGE_INSIDE && set->inodes.at[i].flags & PURGE_ERASED;
    return sorter_drain(a->previewed, preview_path, a, err);
}

static int report_former(void *context, vv_slice record, vv_error *err) {
    const struct affected_paths *const a = context;
    const struct purge_holder holder = {PURGE_FORMER_PATH, (const char *)record.ptr, VARVE_PRESENT};
    a->result->holders++;
    return cancel_if_negative(
        a->request->visit ? a->request->visit(a->request->context, &holder) : 0, err);
}

int affected_paths_report(struct affected_paths *a, vv_error *err) {
    return sorter_drain(a->former, report_former, a, err);
}
