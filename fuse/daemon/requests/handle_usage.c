/* The request of `varve du`. */
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/usage.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"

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
