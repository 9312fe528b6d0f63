#include "fuse/daemon/requests/merge_sender.h"

#include "fs/history/message_paths.h"
#include "fuse/daemon/requests/handlers.h"

static int send_conflict(void *context, const struct merge_conflict *found) {
    struct merge_sender *const s = context;
    Wire__Conflict conflict = WIRE__CONFLICT__INIT;
    conflict.path = wire_string(found->path);
    conflict.is_directory = found->is_directory;
    conflict.reason = wire_string(s->reasons[found->kind]);
    conflict.our_path = wire_string(found->our_path);
    conflict.our_time = found->our_time;
    conflict.is_ours_removal = found->is_ours_removal;
    conflict.their_path = wire_string(found->their_path);
    conflict.their_time = s->now;
    conflict.destination = wire_string(found->destination);
    conflict.is_attributes_only = found->is_directory && found->kind == CONFLICT_ATTRIBUTE;
    conflict.has_can_be_forced = conflict.can_be_forced = conflict_can_be_forced(found->kind);
    conflict.has_can_be_waived = conflict.can_be_waived = found->kind != CONFLICT_MEANWHILE;
    const Wire__Reply *const reply = WIRE_REPLY(CONFLICT, .conflict = &conflict);
    if (found->kind != CONFLICT_MEANWHILE) return reply_stream_put(s->out, reply);
    reply_stream_send(&s->best_effort, reply);
    return 0;
}

static int send_planned(void *context, const struct diff_entry *line) {
    return diff_send(((struct merge_sender *)context)->out, line);
}

static int send_notice(void *context, const char *path, const char *text) {
    reply_stream_notice(&((struct merge_sender *)context)->best_effort, "'%s': %s",
                        message_path(path).text, text);
    return 0;
}

static void send_progress(void *context, uint64_t names) {
    reply_stream_progress(&((struct merge_sender *)context)->best_effort, names);
}

static int send_obstacles(void *context, const struct obstacles *obstacles) {
    return step_sender_report_obstacles(obstacles, ((struct merge_sender *)context)->out);
}

void merge_sender_open(struct merge_sender *sender, const struct service *service,
                       const struct service_fs *tree, const char *const *reasons,
                       struct reply_stream *out, struct merge_request *request) {
    *sender = (struct merge_sender){.out = out, .reasons = reasons, .now = varve_now(service->db)};
    sender->best_effort = step_sender_best_effort(out, &sender->ignored);
    request->report =
        (struct merge_listener){send_conflict, send_planned, send_notice, send_progress, sender};
    request->obstructed = send_obstacles;
    request->listener = tree->listener;
    request->delegate = step_sender_delegate(&sender->steps, service, &sender->best_effort);
}

void merge_sender_close(struct merge_sender *sender) {
    buf_free(&sender->best_effort.frames);
}

int merge_sender_conclude(const struct merge_sender *sender, const struct merge_result *result,
                          int rc) {
    if (!merge_has_changed(result)) return rc;
    Wire__Undone undone = WIRE__UNDONE__INIT;
    undone.run = result->run;
    undone.created = result->counts[MERGE_CREATED];
    undone.changed = result->counts[MERGE_REPLACED] + result->counts[MERGE_ATTRIBUTES];
    undone.renamed = result->counts[MERGE_MOVED];
    undone.deleted = result->counts[MERGE_REMOVED];
    return reply_stream_add(sender->out, WIRE_REPLY(UNDONE, .undone = &undone)) < 0
               ? vv_error_code(sender->out->err)
               : rc;
}
