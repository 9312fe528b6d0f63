#include "fuse/daemon/requests/service.h"

#include "fs/core/branches.h"
#include "fs/core/tree_rows.h"
#include "fs/history/message_paths.h"
#include "fs/history/trees.h"
#include "fuse/kernel/mounts.h"
#include "table/guarded_calls.h"

static enum membership is_own_group(void *request, gid_t group) {
    (void)request;
    return group_member(group) || group == getegid() ? MEMBERSHIP_HELD : MEMBERSHIP_NONE;
}

struct service service_for_owner(struct varve *db, const char *store) {
    return (struct service){.db = db,
                            .store = store,
                            .sender = {geteuid(), getpid()},
                            .caller = {.uid = geteuid(), .membership = is_own_group},
                            .gid = getegid(),
                            .top = "",
                            .top_id = FS_ROOT_ID};
}

int service_enter_tree(const struct service *service, const char *branch, struct service *out,
                       vv_error *err) {
    *out = *service;
    out->branch = branch;
    out->tree = NULL;
    /* Only a mount that shares its past lets another user get this far. */
    out->tree_access =
        (struct access_rules){.owner = geteuid(), .is_shared = true, .top = service->top_id};
    out->access = &out->tree_access;
    if (service->mounts) {
        const int rc = fs_branch_open(mounts_fs(service->mounts), branch, &out->tree, err);
        out->tree_access.fs = out->tree;
        return rc;
    }
    struct rows rows;
    return branch && tree_rows_find(service->db, branch, &rows, err) < 0 ? vv_error_code(err) : 0;
}

void service_leave_tree(struct service *entered) {
    fs_branch_release(entered->tree);
    entered->tree = NULL;
}

int service_commit(const struct service *service, vv_error *err) {
    return service->mounts ? fs_commit(mounts_fs(service->mounts), err) : 0;
}

int service_read_rows(const struct service *service, struct rows *out, vv_error *err) {
    if (service->mounts) {
        *out = *fs_rows(service->tree);
        return service_commit(service, err);
    }
    if (rows_open(service->db, out, err) < 0) return vv_error_code(err);
    return service->branch ? branch_rows_open(out, service->branch, out, err) : 0;
}

int service_fail_unknown_path(const char *path, vv_error *err) {
    return vv_fail(err, -ENOENT, "no time that is kept has '%s'; check the path",
                   message_path(path).text);
}

static bool descends_from(const tree_list *trees, const struct stored_tree *tree,
                          const char *branch) {
    while (tree->name && strcmp(tree->name, branch) != 0) tree = &trees->at[tree->parent];
    return tree->name != NULL;
}

static int refuse_live_copy(const struct stored_tree *tree, const char *path, vv_error *err) {
    struct fs_attr attr;
    const int found = history_path_resolve(&tree->rows, path, VARVE_PRESENT, &attr, err);
    if (found <= 0) return tree_is_deleted(tree) ? 0 : found;
    return vv_fail(err, -EPERM,
                   "a purge reaches every tree, and %s%s has its own copy; if that is meant too, "
                   "name %s",
                   tree->name ? "the branch " : "the main tree", tree->name ? tree->name : "",
                   message_path_in(NULL, path).text);
}

static int refuse_copies_outside(const struct service *service, const char *path, vv_error *err) {
    struct rows rows;
    tree_list trees = {0};
    int rc = service_read_rows(service, &rows, err);
    if (rc >= 0) rc = trees_list(&rows, &trees, err);
    for (size_t i = 0; rc >= 0 && i < trees.len; i++)
        if (!descends_from(&trees, &trees.at[i], service->branch))
            rc = refuse_live_copy(&trees.at[i], path, err);
    VEC_FREE(&trees);
    return rc;
}

int service_begin_purge(const struct service *service, const char *path, struct reply_stream *out) {
    if (!service->branch) return 0;
    if (!*path)
        return vv_fail(out->err, -EINVAL,
                       "that would purge everything in every tree; to be rid of '%s' alone, use "
                       "'varve branch delete'",
                       service->branch);
    if (refuse_copies_outside(service, path, out->err) < 0) return vv_error_code(out->err);
    return reply_stream_notice(out,
                               "a purge does not keep to branch '%s': it acts on the past of %s "
                               "in every tree, and prints paths from the main tree's root",
                               service->branch, message_path(path).text);
}

int service_require_path(const struct rows *rows, const char *path, vv_error *err) {
    const int kinds = history_path_kinds(rows, path, err);
    return kinds != 0 ? kinds : service_fail_unknown_path(path, err);
}

int service_require_main_tree(const struct service *service, const char *what, vv_error *err) {
    if (!service->branch) return 0;
    return vv_fail(
        err, -EINVAL,
        "branch '%s' shares %s with the main tree; name that, or the store, to change it",
        service->branch, what);
}

int service_require_own_directory(const struct rows *rows, struct fs_ref dir, const char *path,
                                  vv_error *err) {
    struct fs_branch_info branch;
    if (!branch_describe(rows->table, &branch)) return 0;
    const bool is_older = dir.as_of != VARVE_PRESENT && dir.as_of <= branch.forked;
    const int is_inherited = is_older ? 1
                                      : rows_get_attr(rows, (struct fs_ref){dir.id, branch.forked},
                                                      &(struct fs_attr){0}, err);
    if (is_inherited <= 0) return is_inherited;
    return vv_fail(
        err, -EINVAL,
        "branch '%s' shares the settings of that directory with %s%s; name %s to change them",
        branch.name, branch.parent ? "branch " : "the main tree",
        branch.parent ? branch.parent : "", message_path_in(branch.parent, path).text);
}

int service_measure(const struct service *service, uint64_t *stored_bytes, vv_error *err) {
    struct varve_status status;
    if (varve_status(service->db, &status, err) < 0) return vv_error_code(err);
    *stored_bytes = status.live_bytes + status.history_bytes + status.blob_bytes + status.log_bytes;
    return 0;
}

int service_collect(const struct service *service, uint64_t stored_before, uint64_t *freed_bytes,
                    vv_error *err) {
    uint64_t after = 0;
    if (guarded_gc(service->authority, service->db, NULL, err) < 0 ||
        service_measure(service, &after, err) < 0)
        return vv_error_code(err);
    *freed_bytes = stored_before - VV_MIN(stored_before, after);
    return 0;
}

static void refresh(void *context, const struct undo_notice *notice) {
    struct mounts *const mounts = context;
    switch (notice->kind) {
    case UNDO_NAME_CHANGED:
        mounts_invalidate_name(mounts, notice->tree, (struct fs_name){notice->id, notice->name});
        break;
    case UNDO_INODE_CHANGED:
        mounts_invalidate_inode(mounts, notice->tree, notice->id);
        break;
    case UNDO_PAST_CHANGED:
        mounts_invalidate_past(mounts);
        break;
    }
}

static int open_unmounted(const struct service *service, struct fs **out, vv_error *err) {
    struct fs *main_tree = NULL;
    if (fs_open(service->db, &main_tree, err) < 0) return vv_error_code(err);
    if (fs_branch_open(main_tree, service->branch, out, err) == 0) return 0;
    (void)fs_close(main_tree, &(vv_error){0});
    return vv_error_code(err);
}

int service_open_fs(const struct service *service, struct service_fs *out, vv_error *err) {
    *out = (struct service_fs){.is_borrowed = service->mounts};
    if (out->is_borrowed) {
        out->fs = service->tree;
        out->listener = (struct undo_listener){refresh, service->mounts, service->tree};
    } else if (open_unmounted(service, &out->fs, err) < 0) {
        return vv_error_code(err);
    }
    actors_act_for(out->fs, service->sender);
    return 0;
}

int service_close_fs(const struct service_fs *tree, int rc, vv_error *err) {
    vv_error close_err;
    actor_set_current(NULL);
    if (tree->is_borrowed) return rc;
    struct fs *const main_tree = fs_main_tree(tree->fs);
    fs_branch_release(tree->fs);
    if (fs_close(main_tree, &close_err) == 0 || rc < 0) return rc;
    return vv_fail_as(err, &close_err);
}
