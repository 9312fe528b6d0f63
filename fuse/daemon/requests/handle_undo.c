/* The request of `varve undo`: reverts some actors' changes. */
#include "fs/core/actors.h"
#include "fs/undo/undo.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/step_sender.h"
#include "fuse/daemon/requests/user_who.h"

struct undo_listening {
    struct reply_stream *out;
    /* Once changes have begun a client that has gone does not stop them, so these go here. */
    struct reply_stream *best_effort;
    int64_t now;
};

static const char *reason_for(enum conflict kind) {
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
    };
    return reasons[kind];
}

static int send_conflict(void *context, const struct merge_conflict *found) {
    const struct undo_listening *const l = context;
    Wire__Conflict conflict = WIRE__CONFLICT__INIT;
    conflict.path = wire_string(found->path);
    conflict.is_directory = found->is_directory;
    conflict.reason = wire_string(reason_for(found->kind));
    conflict.our_path = wire_string(found->our_path);
    conflict.our_time = found->our_time;
    conflict.is_ours_removal = found->is_ours_removal;
    conflict.their_path = wire_string(found->their_path);
    conflict.their_time = l->now;
    conflict.destination = wire_string(found->destination);
    conflict.is_attributes_only = found->is_directory && found->kind == CONFLICT_ATTRIBUTE;
    const Wire__Reply *const reply = WIRE_REPLY(CONFLICT, .conflict = &conflict);
    if (found->kind != CONFLICT_MEANWHILE) return reply_stream_put(l->out, reply);
    reply_stream_send(l->best_effort, reply);
    return 0;
}

static int send_planned(void *context, const struct diff_entry *line) {
    return diff_send(((struct undo_listening *)context)->out, line);
}

static int send_notice(void *context, const char *path, const char *text) {
    reply_stream_notice(((struct undo_listening *)context)->best_effort, "'%s': %s", path, text);
    return 0;
}

static void send_progress(void *context, uint64_t names) {
    reply_stream_progress(((struct undo_listening *)context)->best_effort, names);
}

static int send_obstacles(void *context, const struct obstacles *obstacles) {
    return step_sender_report_obstacles(obstacles, ((struct undo_listening *)context)->out);
}

/* Takes and returns the outcome of the undo. One that failed part way can be undone too. */
static int conclude(const Wire__Undo *asked, const struct undo_result *result, int rc,
                    struct reply_stream *out) {
    if (result->has_after_exit &&
        reply_stream_notice(out, "what the run changed after its command had exited stays; add "
                                 "--after-exit to undo that too") < 0)
        return vv_error_code(out->err);
    if (result->has_ignored &&
        reply_stream_notice(out, "what was changed in directories without history stays") < 0)
        return vv_error_code(out->err);
    if (!undo_has_changed(result))
        return rc < 0 || asked->dry_run ? rc : reply_stream_notice(out, "nothing needed to change");
    Wire__Undone undone = WIRE__UNDONE__INIT;
    undone.run = result->run;
    undone.created = result->counts[MERGE_CREATED];
    undone.changed = result->counts[MERGE_REPLACED] + result->counts[MERGE_ATTRIBUTES];
    undone.renamed = result->counts[MERGE_MOVED];
    undone.deleted = result->counts[MERGE_REMOVED];
    return reply_stream_add(out, WIRE_REPLY(UNDONE, .undone = &undone)) < 0
               ? vv_error_code(out->err)
               : rc;
}

static int run(const struct service *service, const struct service_fs *tree,
               const Wire__Undo *asked, const struct who *who, struct reply_stream *out) {
    vv_error ignored;
    struct reply_stream best_effort = step_sender_best_effort(out, &ignored);
    struct undo_listening listening = {out, &best_effort, varve_now(service->db)};
    struct step_sender sender;
    const struct undo_request request = {
        .who = *who,
        .paths = (const char *const *)asked->paths,
        .path_count = asked->n_paths,
        .mount_points = (const char *const *)asked->mount_points,
        .mount_point_count = asked->n_mount_points,
        .is_dry_run = asked->dry_run,
        .is_partial = asked->partial,
        .is_forced = asked->force,
        .report = {send_conflict, send_planned, send_notice, send_progress, &listening},
        .obstructed = send_obstacles,
        .listener = tree->listener,
        .delegate = step_sender_delegate(&sender, service, &best_effort),
    };
    struct undo_result result;
    const int rc = undo_run(tree->fs, &request, &result, out->err);
    buf_free(&best_effort.frames);
    return conclude(asked, &result, rc, out);
}

/* A mistyped path would otherwise look like one in which nothing needed to change. */
static int require_path(const struct service *service, const struct rows *rows, const char *path,
                        vv_error *err) {
    const int rc = service_require_path(rows, path, err);
    if (rc != -ENOENT) return rc;
    const char *const slash = strrchr(path, '/');
    const char *const name = slash ? slash + 1 : path;
    struct run meant;
    vv_error ignored;
    if (who_find_run(rows, name, service->sender.uid, &meant, &ignored) < 0) return rc;
    return vv_fail(err, rc, "no time that is kept has '%s'; if you mean the run, say '--run %s'",
                   path, name);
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
    int rc = check_paths(service, fs_rows(tree.fs), request, out);
    if (rc == 0) rc = user_who_resolve(service, fs_rows(tree.fs), request->who, &who, out);
    if (rc == 0 && actors_run_left_no_history(tree.fs, who.run))
        rc = reply_stream_notice(out, "what the run changed in directories without history stays");
    if (rc == 0) rc = run(service, &tree, request, &who, out);
    return service_close_fs(&tree, rc, out->err);
}
