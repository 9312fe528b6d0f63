#include "fs/history/log.h"

#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/tree.h"
#include "fuse/daemon/requests/user_time.h"

struct logging {
    struct reply_stream *out;
    bool has_events;
};

static int send_event(void *context, const struct log_event *found) {
    static const Wire__Event__Kind kinds[] = {
        [EVENT_EXISTED] = WIRE__EVENT__KIND__EXISTED,
        [EVENT_CREATED] = WIRE__EVENT__KIND__CREATED,
        [EVENT_SAVED] = WIRE__EVENT__KIND__SAVED,
        [EVENT_WRITTEN] = WIRE__EVENT__KIND__WRITTEN,
        [EVENT_ATTRIBUTES] = WIRE__EVENT__KIND__ATTRIBUTES,
        [EVENT_RENAMED] = WIRE__EVENT__KIND__RENAMED,
        [EVENT_DELETED] = WIRE__EVENT__KIND__DELETED,
    };
    struct logging *const logging = context;
    logging->has_events = true;
    Wire__Event event = WIRE__EVENT__INIT;
    event.time = found->time;
    event.kind = kinds[found->kind];
    event.path = wire_string(found->path);
    event.old_path = wire_string(found->old_path);
    event.is_directory = S_ISDIR(found->attr.mode);
    event.size = found->attr.size;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_EVENT;
    reply.event = &event;
    return reply_stream_stream(logging->out, &reply);
}

int handle_log(const struct service *service, const Wire__Log *request, struct reply_stream *out) {
    vv_error *const err = out->err;
    struct rows rows;
    int64_t since = 0;
    if (tree_read(service, &rows, err) < 0) return vv_error_code(err);
    if (request->since && (user_time_resolve(service->db, request->since, &since, err) < 0 ||
                           user_time_announce(request->since, since, out) < 0)) {
        return vv_error_code(err);
    }
    struct logging logging = {.out = out};
    if (history_log(&rows, request->path, since, send_event, &logging, err) < 0) {
        return vv_error_code(err);
    }
    /* A mistyped path must not pass for one where nothing happened. */
    if (!logging.has_events && tree_require_path(&rows, request->path, err) < 0) {
        return vv_error_code(err);
    }
    return 0;
}
