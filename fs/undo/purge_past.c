#include "fs/undo/purge_past.h"

#include "base/cancel.h"
#include "fs/history/merged_walk.h"
#include "fs/history/message_paths.h"
#include "fs/undo/locked_trees.h"
#include "fs/undo/past_contents.h"
#include "fs/undo/purge_set.h"

struct purge_past {
    const struct purge_past_request *request;
    struct purge_past_result *result;
    struct purge_set set;
    vv_error *err;

    /* Of the tree at hand. */
    struct past_contents contents;
    struct sorter *paths;
    struct buf mount_path;
};

/* A file loses its past if a purge of the path would erase it. So does the very file that the path
 * names, whatever other links it has. */
static int add_files(struct purge_past *p, bool is_asked, vv_error *err) {
    struct fs_attr named;
    int rc = history_path_resolve(p->set.rows, p->set.path, p->set.now.time, &named, err);
    const uint64_t named_id = rc > 0 ? named.id : 0;
    for (size_t i = 0; rc >= 0 && i < p->set.inodes.len; i++) {
        const struct purge_inode *const inode = &p->set.inodes.at[i];
        if (inode->flags & PURGE_DIRECTORY || !fs_keeps_history(inode->id)) continue;
        const bool is_shared = !(inode->flags & PURGE_ERASED) && inode->id != named_id;
        rc = is_shared ? 0 : past_contents_add(&p->contents, inode->id, err);
        p->result->files += rc > 0;
        p->result->files_shared += is_shared && is_asked;
    }
    p->result->bytes += p->contents.sizes.taken;
    p->result->spared_bytes += p->contents.sizes.spared;
    return rc;
}

/* ---- The dry run ---- */

static int compare_ids(const void *left, const void *right) {
    return VV_ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int add_path_if_queued(void *context, const struct path_binding *binding) {
    const struct purge_past *const p = context;
    const struct past_contents *const c = &p->contents;
    if (purge_set_is_before_fork(&p->set, binding->period) ||
        !bsearch(&binding->id, c->queued.at, c->queued.len, sizeof *c->queued.at, compare_ids))
        return 0;
    sorter_put_string(sorter_new_record(p->paths), binding->path);
    return sorter_add(p->paths, p->err);
}

static int find_paths(void *context, struct sorter *sorter, vv_error *err) {
    struct purge_past *const p = context;
    p->paths = sorter;
    const struct merged_walk_request walk = {.path = p->request->path,
                                             .as_of = p->set.now.time,
                                             .visits_every_path = true,
                                             .visit = add_path_if_queued,
                                             .context = p};
    return p->contents.queued.len > 0 ? merged_walk_run(p->set.rows, &walk, err) : 0;
}

static int preview_path(void *context, vv_slice record, vv_error *err) {
    struct purge_past *const p = context;
    if (tree_get_mount_path(p->set.tree, (const char *)record.ptr, &p->mount_path, err) < 0)
        return vv_error_code(err);
    return cancel_if_negative(
        p->request->preview(p->request->context, (const char *)p->mount_path.ptr, false), err);
}

/* ---- The whole ---- */

static int run_in_tree(struct purge_past *p, bool is_asked, vv_error *err) {
    const struct rows *const rows = p->set.rows;
    const bool is_dry_run = p->request->preview != NULL;
    p->contents =
        (struct past_contents){.rows = rows, .before = p->set.now.time, .is_dry_run = is_dry_run};
    int rc = add_files(p, is_asked, err);
    if (rc >= 0)
        rc = is_dry_run ? sorter_run(&(struct sorter_job){find_paths, preview_path, p, rows}, err)
                        : past_contents_apply(&p->contents, err);
    past_contents_free(&p->contents);
    return rc;
}

int purge_past_run(struct fs *fs, const struct purge_past_request *request,
                   struct purge_past_result *out, vv_error *err) {
    *out = (struct purge_past_result){0};
    struct locked_trees trees;
    struct purge_past p = {.request = request,
                           .result = out,
                           .set = {.trees = &trees.list, .path = request->path, .is_dry_run = true},
                           .err = err};
    int rc = trees_lock(fs, &trees, err);
    /* It fails on a full disk, where this has to work. */
    if (rc == 0) (void)fs_commit(trees.main_tree, err);
    if (rc == 0) rc = purge_set_build(&p.set, err);
    for (size_t i = 0; rc == 0 && purge_set_select(&p.set, i); i++)
        rc = run_in_tree(&p, trees.open.at[i] == fs, err);
    purge_set_free(&p.set);
    if (!request->preview && out->files > 0)
        undo_notify(&request->listener, UNDO_PAST_CHANGED, 0, NULL);
    trees_unlock(&trees);
    buf_free(&p.mount_path);
    return rc < 0 ? vv_wrap(err, "purge the history of %s", message_path(request->path).text) : 0;
}
