#include <inttypes.h>

#include "fs/history/message_paths.h"
#include "fs/history/retained_paths.h"
#include "fs/history/who_diff.h"
#include "fs/merge/branch_diff.h"
#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/user_time.h"
#include "fuse/daemon/requests/user_who.h"
#include "fuse/daemon/requests/visible_paths.h"

enum {
    HUNK_BYTES_A_REPLY = 256 << 10
};

int diff_send(void *replies, const struct diff_entry *found) {
    char letter[] = {diff_letter(found->kind), '\0'};
    Wire__Difference difference = WIRE__DIFFERENCE__INIT;
    difference.letter = letter;
    difference.path = wire_string(found->path);
    difference.old_path = wire_string(found->old_path);
    difference.is_directory = S_ISDIR(found->type);
    return reply_stream_put(replies, WIRE_REPLY(DIFFERENCE, .difference = &difference));
}

static Wire__Patch__Side side_of(const struct patch_side *found) {
    Wire__Patch__Side side = WIRE__PATCH__SIDE__INIT;
    side.path = wire_string(found->path);
    side.mode = found->mode;
    side.size = found->size;
    return side;
}

static int send_patch(void *replies, const struct file_patch *found) {
    Wire__Patch__Side old = side_of(&found->old);
    Wire__Patch__Side new = side_of(&found->new);
    Wire__Patch patch = WIRE__PATCH__INIT;
    patch.old_side = &old;
    patch.new_side = &new;
    patch.omission = found->omission;
    patch.added = found->counts.added;
    patch.removed = found->counts.removed;
    int rc = reply_stream_put(replies, WIRE_REPLY(PATCH, .patch = &patch));
    for (vv_slice rest = found->hunks; rc == 0 && rest.len > 0;) {
        const vv_slice part = slice_head(rest, HUNK_BYTES_A_REPLY);
        rc = reply_stream_put(replies, WIRE_REPLY(HUNKS, .hunks = wire_bytes(part)));
        rest = slice_from(rest, part.len);
    }
    return rc;
}

/* Pins the time, or the last before it that the path has kept. */
static int pin_side(const struct rows *rows, const char *path, const Wire__When *when,
                    struct moment *at, struct reply_stream *out) {
    struct pinned_time asked = {0};
    int rc = user_time_pin_and_announce(rows, when, NULL, &asked, out);
    if (rc == 0) rc = retained_pin_nearest(rows, path, asked.time, at, out->err);
    varve_unpin(asked.pin);
    if (rc < 0 || at->time == asked.time) return rc;
    char time[TIME_TEXT_SIZE];
    time_format(at->time, time);
    return reply_stream_notice(out, "%s no longer keeps that time; the last that it does is %s",
                               message_path(path).text, time);
}

static int diff_times(const struct rows *rows, const Wire__Diff *asked,
                      const struct diff_request *request, struct reply_stream *out) {
    struct moment from = {0};
    struct moment to = {.time = VARVE_PRESENT};
    const int is_early = user_time_announce_if_early(rows->db, asked->from, out);
    int rc =
        is_early ? VV_MIN(is_early, 0) : pin_side(rows, request->path, asked->from, &from, out);
    if (rc == 0 && asked->to) rc = pin_side(rows, request->path, asked->to, &to, out);
    if (rc == 0)
        rc = history_diff(rows, request, is_early ? DIFF_FROM_NOTHING : from.time, to.time,
                          out->err);
    moment_unpin(&from);
    moment_unpin(&to);
    return rc;
}

static int announce_exit(const struct service *service, const struct rows *rows, uint32_t number,
                         struct reply_stream *out) {
    struct actor_rows actors;
    struct run run = {0};
    if (actor_rows_find(rows->db, &actors, out->err) < 0 ||
        actor_rows_get_run(&actors, number, &run, out->err) < 0)
        return vv_error_code(out->err);
    if (!user_who_may_know_run(service, &run)) return 0;
    char time[TIME_TEXT_SIZE];
    time_format(run.end, time);
    return reply_stream_notice(out,
                               "run %" PRIu32 " also made changes after its command had exited, "
                               "which undo takes only with --after-exit; to leave them out here, "
                               "add --until %s",
                               number, time);
}

static int diff_actors(const struct service *service, const struct rows *rows,
                       const Wire__Diff *asked, const struct diff_request *request,
                       struct reply_stream *out) {
    struct who who;
    if (user_who_resolve_at(service, rows, request->path, asked->who, &who, out) < 0 ||
        service_require_path(rows, request->path, out->err) < 0)
        return vv_error_code(out->err);
    who.after_exit = true;
    struct who_diff_notes notes = {0};
    int rc = history_diff_who(rows, request, &who, &notes, out->err);
    if (rc == 0 && notes.has_ignored)
        rc = reply_stream_notice(out, "changes in directories without history are not listed");
    if (rc == 0 && notes.has_after_exit) rc = announce_exit(service, rows, who.run, out);
    if (rc == 0) rc = history_diff_is_partial(rows, &who, out->err);
    if (rc <= 0) return rc;
    return vv_fail(out->err, -ERANGE, USER_WHO_THINNED "; compare two times instead");
}

static int diff_tree(const struct service *service, const Wire__Diff *request, bool is_unmerged,
                     struct reply_stream *out) {
    struct rows rows;
    struct excludes excludes = {0};
    struct diff_request diff = {.path = request->path,
                                .excludes = &excludes,
                                .visit = diff_send,
                                .visit_patch = request->wants_patches ? send_patch : NULL,
                                .wants_hunks = request->wants_hunks,
                                .context = out};
    struct access_cache *access = NULL;
    int rc = service_read_rows(service, &rows, out->err);
    if (rc == 0)
        rc = access_cache_open(service->access, service->caller, diff.path, &access, out->err);
    diff.visibility = access_cache_visibility(access);
    /* First, since what is said about the times would tell of the path. */
    if (access && visible_path_require(access, &rows, diff.path, out->err) < 0)
        rc = vv_error_code(out->err);
    if (rc == 0)
        rc = excludes_add(&excludes, (const char *const *)request->excludes, request->n_excludes,
                          out->err);
    if (rc == 0 && is_unmerged)
        rc = branch_diff(&rows, &diff, out->err);
    else if (rc == 0)
        rc = request->from ? diff_times(&rows, request, &diff, out)
                           : diff_actors(service, &rows, request, &diff, out);
    if (rc == 0) rc = visible_path_warn_if_closed(access, &rows, diff.path, out);
    access_cache_close(access);
    excludes_free(&excludes);
    return rc;
}

int handle_diff(const struct service *service, const Wire__Diff *request,
                struct reply_stream *out) {
    return diff_tree(service, request, false, out);
}

int handle_diff_branch(const struct service *service, const Wire__Diff *request,
                       struct reply_stream *out) {
    return diff_tree(service, request, true, out);
}
