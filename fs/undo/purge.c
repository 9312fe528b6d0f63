#include "fs/undo/purge.h"

#include "base/cancel.h"
#include "fs/core/rows.h"
#include "fs/core/staged_copy.h"
#include "fs/core/tree_walk.h"
#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"
#include "fs/undo/locked_trees.h"
#include "fs/undo/plan.h"
#include "fs/undo/purge_erase.h"
#include "fs/undo/purge_paths.h"
#include "fs/undo/purge_report.h"
#include "fs/undo/walk.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

enum {
    MAX_ATTEMPTS = 16 /* At removing a tree in which another program keeps making files. */
};

struct purge {
    const struct purge_request *request;
    struct locked_trees trees;
    struct purge_set set;
    struct affected_paths affected;
    struct sorter *content_hashes; /* Of the chunks and pages that are purged. */

    /* Of the tree at hand. */
    struct walk walk;
    struct undo_listener listener;
    bool is_without_history;

    /* Of one attempt at removing the path. */
    struct plan *plan;
    bool is_delegated;
    bool has_left_some;
};

/* ---- Removing the path from the present, a name at a time, as rm -r would ---- */

/* An inode without history leaves no trace once it is removed, so it is noted beforehand. */
static int note_without_history(struct purge *p, const struct fs_attr *inode, vv_error *err) {
    if (fs_keeps_history(inode->id)) return 0;
    if (purge_set_add(&p->set, inode, err) < 0 ||
        affected_paths_add(&p->affected, walk_path(&p->walk), S_ISDIR(inode->mode), err) < 0)
        return vv_error_code(err);
    return holders_add_hashes(p->set.rows, inode->id, p->content_hashes, err);
}

/* The walk is at a name in `dir` that leads to `inode`. */
static int remove_name(struct purge *p, uint64_t dir, const struct fs_attr *inode, vv_error *err) {
    if (p->set.is_dry_run) return 0;
    const struct step step = {.kind = STEP_REMOVE,
                              .path = walk_path(&p->walk),
                              .type = inode->mode & S_IFMT,
                              .dir = dir,
                              .expected = {.attr = *inode, .is_forced = true}};
    if (!S_ISDIR(inode->mode)) name_purge_note(p->set.programs, step_name(&step).name);
    if (plan_add(p->plan, &step, err) < 0) return vv_error_code(err);
    /* Queueing steps pays only if they go to the command. It also gives other programs time to
     * refill a directory. */
    return p->is_delegated ? 0 : plan_flush(p->plan, err);
}

static int end_removal(void *context, const struct tree_position *at, vv_error *err) {
    struct purge *const p = context;
    const int rc = remove_name(p, at->dir, at->state, err);
    walk_up(&p->walk);
    return VV_MIN(rc, 0);
}

static int begin_removal(void *context, const struct tree_position *at, vv_error *err) {
    struct purge *const p = context;
    struct fs_attr *const inode = at->state;
    const struct fs_name name = {at->dir, at->entry->name};
    if (cancel_check(err) < 0 || walk_down(&p->walk, name.name, err) < 0) return vv_error_code(err);
    const int found = walk_look_up(&p->walk, name, inode, err);
    /* Another directory may have taken the name since it was listed. The next attempt finds it. */
    const bool is_replaced = found > 0 && S_ISDIR(inode->mode) && inode->id != at->entry->id;
    p->has_left_some |= is_replaced;
    if (found <= 0 || is_replaced) {
        walk_up(&p->walk);
        return VV_MIN(found, 0);
    }
    if (note_without_history(p, inode, err) < 0) return vv_error_code(err);
    return S_ISDIR(inode->mode) ? 1 : end_removal(p, at, err);
}

/* A directory of 0 stands for the root, which is only emptied. */
static int remove_tree(struct purge *p, struct fs_name name, const struct fs_attr *inode,
                       vv_error *err) {
    static const struct tree_visitor removing = {begin_removal, end_removal,
                                                 sizeof(struct fs_attr)};
    if (note_without_history(p, inode, err) < 0 ||
        (S_ISDIR(inode->mode) &&
         tree_walk(p->set.rows, fs_live(inode->id), NULL, &removing, p, err) < 0))
        return vv_error_code(err);
    return name.dir ? remove_name(p, name.dir, inode, err) : 0;
}

/* The kernel forgets a removed inode only later, and until then it would pass for an open file. */
static int conclude_removal(void *context, const struct step *step, vv_error *err) {
    (void)err;
    struct purge *const p = context;
    if (step->outcome == 0)
        fs_forget(p->walk.fs, step->expected.attr.id);
    else
        p->has_left_some = true;
    return 0;
}

/* Returns 1 if the path has gone, or 0 if another program or a mount point was in the way. The root
 * is only emptied. */
static int try_removal(struct purge *p, struct plan_delegate delegate, vv_error *err) {
    const char *path = p->request->path;
    while (p->walk.depth > 0) walk_up(&p->walk);
    char text[FS_MAX_NAME + 1];
    struct fs_name name = {.name = text};
    struct fs_attr inode = {.id = FS_ROOT_ID, .mode = S_IFDIR};
    while (*path) {
        name.dir = inode.id;
        if (walk_follow(&p->walk, &path, text, err) < 0) return vv_error_code(err);
        if (name.dir == FS_ROOT_ID && fs_name_is_reserved(text))
            return vv_fail(err, -EPERM, "%s only shows other paths; purge one of those", text);
        p->is_without_history = !fs_holds_history(&inode);
        const int found = walk_look_up(&p->walk, name, &inode, err);
        if (found <= 0) return found < 0 ? found : 1;
    }

    const struct plan_options options = {.fs = p->walk.fs,
                                         .delegate = delegate,
                                         .listener = &p->listener,
                                         .conclude = conclude_removal,
                                         .context = p};
    if (plan_open(&options, &p->plan, err) < 0) return vv_error_code(err);
    p->is_delegated = delegate.offer != NULL;
    p->has_left_some = false;
    int rc = remove_tree(p, name, &inode, err);
    if (rc >= 0) rc = plan_flush(p->plan, err);
    plan_close(p->plan);
    return rc < 0 ? rc : !p->has_left_some;
}

static int remove_from_present(struct purge *p, struct plan_delegate delegate, vv_error *err) {
    struct fs_attr ignored; /* Resolving checks that the path is well formed. */
    if (history_path_resolve(p->set.rows, p->request->path, VARVE_PRESENT, &ignored, err) < 0)
        return vv_error_code(err);
    /* Only the first attempt goes through the mount. That way is slower, which lets other programs
     * refill the tree, and it will not remove a mount point. */
    for (int i = 0; i < MAX_ATTEMPTS; i++) {
        const int has_gone = try_removal(p, i == 0 ? delegate : (struct plan_delegate){0}, err);
        if (has_gone) return VV_MIN(has_gone, 0);
    }
    return vv_fail(err, -EBUSY,
                   "another program keeps making files in it; stop that and try again");
}

/* ---- The whole ---- */

/* The collector drops what was deleted from an ignored directory, and its bytes may outlast that.
 */
static int note_if_ignored(struct purge *p, vv_error *err) {
    struct retained r;
    uint64_t dir = 0;
    int rc = retained_open(p->set.rows, VARVE_PRESENT, &r, err);
    if (rc == 0) rc = retained_state_of_path(&r, p->request->path, retained_time(&r), &dir, err);
    retained_close(&r);
    p->is_without_history = rc == RETAINED_IGNORED;
    return VV_MIN(rc, 0);
}

static int remove_from_trees(struct purge *p, const struct fs *asked, struct purge_result *out,
                             vv_error *err) {
    int rc = 0;
    for (size_t i = 0; rc == 0 && purge_set_select(&p->set, i); i++) {
        struct fs *const fs = p->walk.fs = p->trees.open.at[i];
        p->listener = p->request->listener;
        p->listener.tree = fs;
        p->is_without_history = false;
        rc = remove_from_present(p, fs == asked ? p->request->delegate : (struct plan_delegate){0},
                                 err);
        if (rc == 0 && fs == asked && !p->is_without_history) rc = note_if_ignored(p, err);
        if (fs == asked) out->is_without_history = p->is_without_history;
        if (rc == 0 && !p->set.is_dry_run) rc = staged_copy_delete_abandoned(fs, err);
        if (rc < 0 && p->set.tree->name) vv_wrap(err, "in the branch %s", p->set.tree->name);
    }
    return rc;
}

static int collect_content_hashes(struct purge *p, vv_error *err) {
    for (size_t i = 0; i < p->set.inodes.len; i++) {
        const struct purge_inode *const inode = &p->set.inodes.at[i];
        if (cancel_check(err) < 0 ||
            (!(inode->flags & PURGE_DIRECTORY) && purge_set_may_have(&p->set, inode->id) &&
             holders_add_hashes(p->set.rows, inode->id, p->content_hashes, err) < 0))
            return vv_error_code(err);
    }
    return 0;
}

int purge_run(struct fs *fs, const struct purge_request *request, struct purge_result *out,
              vv_error *err) {
    *out = (struct purge_result){0};
    const bool is_dry_run = request->preview != NULL;
    struct purge p = {
        .request = request,
        .set = {.trees = &p.trees.list, .path = request->path, .is_dry_run = is_dry_run},
        .affected = {.set = &p.set, .request = request, .result = out}};
    int rc = trees_lock(fs, &p.trees, err);
    /* This is only so that the report sees buffered writes. A failure, as on a full disk, must not
     * stop a purge. */
    if (rc == 0) (void)fs_commit(p.trees.main_tree, err);
    if (rc == 0) rc = name_purge_open(p.trees.main_tree, &p.set.programs, err);
    if (rc == 0) rc = sorter_open(fs_rows(fs), &p.content_hashes, err);
    if (rc == 0) rc = affected_paths_open(&p.affected, err);
    if (rc == 0) rc = remove_from_trees(&p, fs, out, err);
    if (rc == 0) rc = purge_set_build(&p.set, err);
    for (size_t i = 0; rc == 0 && purge_set_select(&p.set, i); i++)
        rc = collect_content_hashes(&p, err);
    if (rc == 0) rc = affected_paths_find(&p.affected, err);
    cancel_set_enabled(false);
    if (rc == 0 && !is_dry_run) rc = purge_erase(&p.trees, &p.set, &request->listener, out, err);
    cancel_set_enabled(true);
    if (rc == 0) rc = holders_report(&p.set, p.content_hashes, request, &out->holders, err);
    if (rc == 0) rc = affected_paths_report(&p.affected, err);
    if (rc == 0) rc = inspect_count_set_aside(system_store(fs_rows(fs)->db), &out->set_aside, err);
    out->open_deleted = p.set.open_pathless.len;
    affected_paths_close(&p.affected);
    purge_set_free(&p.set);
    trees_unlock(&p.trees);
    name_purge_close(p.set.programs);
    sorter_close(p.content_hashes);
    buf_free(&p.walk.path);
    return rc < 0 ? vv_wrap(err, "purge %s", message_path(request->path).text) : 0;
}
