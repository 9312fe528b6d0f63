/* The request of `varve restore`: makes paths as they were. */

#include "fs/history/message_paths.h"
#include "fs/undo/restore.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/caller_rights.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/step_sender.h"
#include "fuse/daemon/requests/user_time.h"

enum {
    ACTIONS_PER_REPORT = 1024
};

static int report_skipped(struct reply_stream *out, const struct restore_action *action) {
    return reply_stream_notice(out, "skipped '%s': %s", message_path(action->path).text,
                               action->reason);
}

struct restore_listener {
    struct reply_stream *out;
    uint64_t actions;
};

static int list_action(void *context, const struct restore_action *action) {
    static const enum diff_kind kinds[] = {
        [RESTORE_CREATED] = DIFF_ADDED,
        [RESTORE_REMOVED] = DIFF_DELETED,
        [RESTORE_REPLACED] = DIFF_CONTENT,
        [RESTORE_ATTRIBUTES] = DIFF_ATTRIBUTES,
    };
    const struct restore_listener *const a = context;
    if (action->kind == RESTORE_SKIPPED) return report_skipped(a->out, action);
    const struct diff_entry line = {kinds[action->kind], action->path, NULL, action->type};
    return diff_send(a->out, &line);
}

/* A client that has gone does not stop it: half a restore is of use to nobody. */
static int count_action(void *context, const struct restore_action *action) {
    struct restore_listener *const a = context;
    if (action->kind == RESTORE_SKIPPED) report_skipped(a->out, action);
    if (++a->actions % ACTIONS_PER_REPORT == 0) reply_stream_progress(a->out, a->actions);
    return 0;
}

static int report_nearest(void *context, const char *path, int64_t time) {
    char text[TIME_TEXT_SIZE];
    time_format(time, text);
    (void)reply_stream_notice(((struct restore_listener *)context)->out,
                              "%s no longer keeps that time, and is restored as of %s",
                              message_path(path).text, text);
    return 0;
}

static int send_obstacles(void *context, const struct obstacles *obstacles) {
    return step_sender_report_obstacles(obstacles, ((struct restore_listener *)context)->out);
}

static int add_outcome(const struct restore_request *request, const struct restore_result *result,
                       struct reply_stream *out) {
    Wire__Restored restored = WIRE__RESTORED__INIT;
    restored.undo_time = result->undo_time;
    restored.undo_path_len = request->undo_path_lens[0];
    restored.n_more_undo_path_lens = request->more_path_count;
    restored.more_undo_path_lens = request->undo_path_lens + 1;
    restored.created = result->counts[RESTORE_CREATED];
    restored.removed = result->counts[RESTORE_REMOVED];
    restored.replaced = result->counts[RESTORE_REPLACED];
    restored.attributes = result->counts[RESTORE_ATTRIBUTES];
    restored.unmatched_excludes = calloc(request->exclude_count + 1, sizeof(uint32_t));
    if (!restored.unmatched_excludes) return vv_fail_memory(out->err);
    for (uint32_t i = 0; i < request->exclude_count; i++)
        if (!request->excludes_for_undo[i])
            restored.unmatched_excludes[restored.n_unmatched_excludes++] = i;
    const int rc = reply_stream_add(out, WIRE_REPLY(RESTORED, .restored = &restored));
    free(restored.unmatched_excludes);
    return rc;
}

/* Takes and returns the outcome of the restore. One that failed part way can be undone too. */
static int conclude(const struct restore_request *request, const struct restore_result *result,
                    int rc, struct reply_stream *out) {
    if (result->may_mislead_make &&
        reply_stream_notice(
            out,
            "restored files get their old times, so make will not rebuild from them; "
            "if it should, %srestore with --touch",
            request->is_dry_run ? "" : "undo this and ") < 0)
        return vv_error_code(out->err);
    if (request->is_dry_run) return rc;
    if (restore_has_changed(result))
        return add_outcome(request, result, out) < 0 ? vv_error_code(out->err) : rc;
    if (rc < 0 && rc != RESTORE_DENIED) return rc;
    const char *const text =
        result->counts[RESTORE_SKIPPED] > 0 ? "nothing has changed" : "nothing needed to change";
    return reply_stream_notice(out, "%s", text) < 0 ? vv_error_code(out->err) : rc;
}

static int run(const struct service *service, const struct service_fs *tree,
               const struct user_rights *user, const Wire__Restore *asked, int64_t time,
               struct reply_stream *out) {
    vv_error ignored;
    struct reply_stream best_effort = step_sender_best_effort(out, &ignored);
    struct restore_listener restore_listener = {.out = asked->dry_run ? out : &best_effort};
    struct step_sender sender;
    const struct plan_snapshot_name undo_name = plan_snapshot_name(service->db, user);
    const struct restore_request request = {
        .user = user,
        .path = asked->path,
        .time = time,
        .to = asked->to,
        .more_paths = (const char *const *)asked->more_paths,
        .more_path_count = asked->n_more_paths,
        .undo_path_lens = calloc(asked->n_more_paths + 1, sizeof(uint32_t)),
        .excludes = (const char *const *)asked->excludes,
        .exclude_count = asked->n_excludes,
        .exclude_texts = asked->n_exclude_texts == asked->n_excludes
                             ? (const char *const *)asked->exclude_texts
                             : NULL,
        .excludes_for_undo = calloc(asked->n_excludes + 1, sizeof(bool)),
        .mount_points = (const char *const *)asked->mount_points,
        .mount_point_count = asked->n_mount_points,
        .take_nearest = asked->nearest ? report_nearest : NULL,
        .is_dry_run = asked->dry_run,
        .is_forced = asked->force,
        .touches = asked->touch,
        .undo_name = undo_name.text,
        .visit = asked->dry_run ? list_action : count_action,
        .obstructed = send_obstacles,
        .context = &restore_listener,
        .listener = tree->listener,
        .delegate = step_sender_delegate(&sender, service, &best_effort),
    };
    int rc;
    if (request.excludes_for_undo && request.undo_path_lens) {
        struct restore_result result;
        rc = restore_run(tree->fs, &request, &result, out->err);
        rc = conclude(&request, &result, rc, out);
    } else {
        rc = vv_fail_memory(out->err);
    }
    buf_free(&best_effort.frames);
    free(request.excludes_for_undo);
    free(request.undo_path_lens);
    return rc;
}

int handle_restore(const struct service *service, const Wire__Restore *request,
                   struct reply_stream *out) {
    const char *const remedy = request->nearest ? NULL : "add --nearest for the earlier";
    struct service_fs tree;
    if (service_open_fs(service, &tree, out->err) < 0) return vv_error_code(out->err);
    struct pinned_time at = {0};
    struct caller_rights rights;
    int rc = caller_rights_open(service, &rights, out->err);
    if (rc == 0)
        rc = step_sender_write_back(service, request->to ? request->to : request->path, out);
    for (size_t i = 0; rc == 0 && i < request->n_more_paths; i++)
        rc = step_sender_write_back(service, request->more_paths[i], out);
    if (rc == 0) rc = service_commit(service, out->err);
    if (rc == 0) rc = user_time_pin_and_announce(fs_rows(tree.fs), request->at, remedy, &at, out);
    if (rc == 0) rc = run(service, &tree, rights.user, request, at.time, out);
    caller_rights_close(&rights);
    varve_unpin(at.pin);
    return service_close_fs(&tree, rc, out->err);
}
