/* The request of `varve undo`: reverts some actors' changes. */
#include "fs/core/actors.h"
#include "fs/history/message_paths.h"
#include "fs/undo/undo.h"
#include "fuse/daemon/requests/caller_rights.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/merge_sender.h"
#include "fuse/daemon/requests/user_who.h"
#include "fuse/daemon/requests/visible_paths.h"

static const char *const reasons[CONFLICT_KINDS] = {
    [CONFLICT_LINES] = "others have changed the same lines",
    [CONFLICT_CONTENT] = "others have changed it too, and it cannot be merged by lines",
    [CONFLICT_ATTRIBUTE] = "others have changed the same attribute",
    [CONFLICT_DELETED] = "others have deleted or replaced it since",
    [CONFLICT_CHANGED] = "it would be removed, but others have changed it",
    [CONFLICT_MOVED] = "others have moved it too",
    [CONFLICT_NAME_TAKEN] = "something else has the name that it had",
    [CONFLICT_NO_PARENT] = "its directory has gone",
    [CONFLICT_LOOP] = "it would be inside itself",
    [CONFLICT_UNIT] = "this repository or database cannot be taken back whole",
    [CONFLICT_MEANWHILE] = "another program has changed or opened it meanwhile; undo again",
    [CONFLICT_THINNED] = "retention has not kept every moment of the changes here",
    [CONFLICT_PURGED] = "something that was changed in it has been purged",
    [CONFLICT_DISCARDED] = "a version that is needed is gone from its history",
    [CONFLICT_DAMAGED] = "a version that is needed is damaged",
    [CONFLICT_DENIED] = "you may not read or change it, or its directory",
    [CONFLICT_IGNORED] = "it is in an ignored directory",
    [CONFLICT_HIDDEN] = "some of what you changed here is now where you may not list it",
};

static int send_notices(const struct undo_result *result, bool is_done, struct reply_stream *out) {
    int rc = 0;
    if (result->has_after_exit)
        rc =
            reply_stream_notice(out, "what the run changed after its command had exited stays; add "
                                     "--after-exit to undo that too");
    if (rc == 0 && result->has_ignored)
        rc = reply_stream_notice(out, "what was changed in directories without history stays");
    if (rc == 0 && is_done && !merge_has_changed(&result->merged))
        rc = reply_stream_notice(out, "nothing needed to change");
    return rc;
}

static int run(const struct service *service, const struct service_fs *tree,
               const struct user_rights *user, const Wire__Undo *asked, const struct who *who,
               struct reply_stream *out) {
    struct undo_request request = {.who = *who,
                                   .paths = (const char *const *)asked->paths,
                                   .path_count = asked->n_paths,
                                   .how = {.user = user,
                                           .mount_points = (const char *const *)asked->mount_points,
                                           .mount_point_count = asked->n_mount_points,
                                           .is_dry_run = asked->dry_run,
                                           .is_partial = asked->partial,
                                           .is_forced = asked->force}};
    struct merge_sender sender;
    struct undo_result result;
    merge_sender_open(&sender, service, tree, reasons, out, &request.how);
    int rc = undo_run(tree->fs, &request, &result, out->err);
    if (send_notices(&result, rc == 0 && !asked->dry_run, out) < 0)
        rc = vv_error_code(out->err);
    else
        rc = merge_sender_conclude(&sender, &result.merged, rc);
    merge_sender_close(&sender);
    return rc;
}

/* A mistyped path would otherwise look like one in which nothing needed to change. */
static int require_path(const struct service *service, const struct rows *rows, const char *path,
                        vv_error *err) {
    struct access_cache *cache;
    if (access_cache_open(service->access, service->caller, path, &cache, err) < 0)
        return vv_error_code(err);
    const int rc = visible_path_require(cache, rows, path, err);
    access_cache_close(cache);
    if (rc != -ENOENT) return rc;
    const char *const slash = strrchr(path, '/');
    const char *const name = slash ? slash + 1 : path;
    struct run meant;
    vv_error ignored;
    if (user_who_find_run(service, rows, service->top, name, &meant, &ignored) < 0) return rc;
    return vv_fail(err, rc, "no time that is kept has '%s'; if you mean the run, say '--run %s'",
                   message_path(path).text, name);
}

static int check_paths(const struct service *service, const struct rows *rows,
                       const Wire__Undo *request, struct reply_stream *out) {
    for (size_t i = 0; i < request->n_paths; i++)
        if (step_sender_write_back(service, request->paths[i], out) < 0 ||
            require_path(service, rows, request->paths[i], out->err) < 0)
            return vv_error_code(out->err);
    return service_commit(service, out->err);
}

int handle_undo(const struct service *service, const Wire__Undo *request,
                struct reply_stream *out) {
    struct service_fs tree;
    if (service_open_fs(service, &tree, out->err) < 0) return vv_error_code(out->err);
    struct who who;
    struct caller_rights rights;
    int rc = caller_rights_open(service, &rights, out->err);
    if (rc == 0) rc = check_paths(service, fs_rows(tree.fs), request, out);
    if (rc == 0) rc = user_who_resolve(service, fs_rows(tree.fs), request->who, &who, out);
    if (rc == 0 && actors_run_left_no_history(tree.fs, who.run))
        rc = reply_stream_notice(out, "what the run changed in directories without history stays");
    if (rc == 0) rc = run(service, &tree, rights.user, request, &who, out);
    caller_rights_close(&rights);
    return service_close_fs(&tree, rc, out->err);
}
