/* The requests of `varve log`, `diff` and `du`, which only read the history. */
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/log.h"
#include "fs/history/usage.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"
#include "fuse/daemon/requests/user_time.h"

/* ---- log ---- */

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
    return reply_stream_put(logging->out, WIRE_REPLY(EVENT, .event = &event));
}

int handle_log(const struct service *service, const Wire__Log *request, struct reply_stream *out) {
    vv_error *const err = out->err;
    struct rows rows;
    int64_t since = 0;
    if (service_read_rows(service, &rows, err) < 0) return vv_error_code(err);
    if (request->since && (user_time_resolve(service->db, request->since, &since, err) < 0 ||
                           user_time_announce(request->since, since, out) < 0)) {
        return vv_error_code(err);
    }
    struct logging logging = {.out = out};
    if (history_log(&rows, request->path, since, send_event, &logging, err) < 0) {
        return vv_error_code(err);
    }
    /* A mistyped path must not pass for one where nothing happened. */
    if (!logging.has_events && service_require_path(&rows, request->path, err) < 0) {
        return vv_error_code(err);
    }
    return 0;
}

/* ---- diff ---- */

int diff_send(void *replies, const struct diff_entry *found) {
    char letter[] = {diff_letter(found->kind), '\0'};
    Wire__Difference difference = WIRE__DIFFERENCE__INIT;
    difference.letter = letter;
    difference.path = wire_string(found->path);
    difference.old_path = wire_string(found->old_path);
    difference.is_directory = S_ISDIR(found->type);
    return reply_stream_put(replies, WIRE_REPLY(DIFFERENCE, .difference = &difference));
}

int handle_diff(const struct service *service, const Wire__Diff *request,
                struct reply_stream *out) {
    struct rows rows;
    struct pinned_time from = {0};
    struct pinned_time to = {.time = VARVE_PRESENT};
    int rc = service_read_rows(service, &rows, out->err);
    if (rc == 0) rc = user_time_pin_and_announce(service->db, request->from, NULL, &from, out);
    if (rc == 0 && request->to)
        rc = user_time_pin_and_announce(service->db, request->to, NULL, &to, out);
    if (rc == 0)
        rc = history_diff(&rows, request->path, from.time, to.time, diff_send, out, out->err);
    varve_unpin(from.pin);
    varve_unpin(to.pin);
    return rc;
}

/* ---- du ---- */

struct listing {
    const char *parent;
    struct reply_stream *out;
};

static int send_usage(struct reply_stream *out, const char *path, unsigned kinds,
                      const struct path_usage *found) {
    Wire__Usage usage = WIRE__USAGE__INIT;
    usage.path = wire_string(path);
    usage.is_directory = (kinds & PATH_DIRECTORY) != 0;
    usage.live_bytes = found->live_bytes;
    usage.history_bytes = found->history_bytes;
    return reply_stream_put(out, WIRE_REPLY(USAGE, .usage = &usage));
}

static int send_child(void *context, const struct held_name *child,
                      const struct path_usage *found) {
    const struct listing *const l = context;
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", l->parent, *l->parent ? "/" : "", child->name) < 0) {
        return vv_fail_memory(l->out->err);
    }
    const int rc = send_usage(l->out, path, child->kinds, found);
    free(path);
    return rc;
}

int handle_usage(const struct service *service, const char *path, struct reply_stream *out) {
    struct rows rows;
    if (service_read_rows(service, &rows, out->err) < 0) return vv_error_code(out->err);
    const int kinds = service_require_path(&rows, path, out->err);
    struct path_usage total;
    struct listing listing = {path, out};
    if (kinds < 0 || history_usage(&rows, path, &total, send_child, &listing, out->err) < 0) {
        return vv_error_code(out->err);
    }
    return send_usage(out, path, (unsigned)kinds, &total);
}
