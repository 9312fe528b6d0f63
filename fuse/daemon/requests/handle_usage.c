/* The request of `varve du`. */
#include <stdio.h>
#include <stdlib.h>

#include "fs/history/history.h"
#include "fs/history/retained.h"
#include "fs/history/usage.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/service.h"

struct listing {
    const struct rows *rows;
    const char *parent;
    struct moment now;
    struct retained retained;
    struct reply_stream *out;
};

/* Returns whether the path is now a directory in which no history is kept. */
static int is_ignored(struct listing *l, const char *path, vv_error *err) {
    struct fs_attr attr;
    const int found = history_path_resolve(l->rows, path, l->now.time, &attr, err);
    if (found <= 0 || !S_ISDIR(attr.mode)) return VV_MIN(found, 0);
    if (!fs_holds_history(&attr)) return 1;
    const int state = retained_state_of(&l->retained, (struct fs_ref){attr.id, l->now.time}, err);
    return state < 0 ? state : state == RETAINED_IGNORED;
}

static int send_usage(struct listing *l, const char *path, unsigned kinds,
                      const struct path_usage *found) {
    const bool is_directory = kinds & PATH_DIRECTORY;
    const int ignored = is_directory ? is_ignored(l, path, l->out->err) : 0;
    if (ignored < 0) return ignored;
    Wire__Usage *const usage =
        WIRE_NEW(usage, .path = wire_string(path), .is_directory = is_directory,
                 .live_bytes = found->live_bytes, .history_bytes = found->history_bytes,
                 .has_live_disk_bytes = true, .live_disk_bytes = found->live_disk_bytes,
                 .has_history_disk_bytes = true, .history_disk_bytes = found->history_disk_bytes,
                 .has_is_ignored = ignored, .is_ignored = ignored);
    return reply_stream_put(l->out, WIRE_REPLY(USAGE, .usage = usage));
}

static int send_child(void *context, const struct held_name *child,
                      const struct path_usage *found) {
    struct listing *const l = context;
    char *path = NULL;
    if (asprintf(&path, "%s%s%s", l->parent, *l->parent ? "/" : "", child->name) < 0) {
        return vv_fail_memory(l->out->err);
    }
    const int rc = send_usage(l, path, child->kinds, found);
    free(path);
    return rc;
}

int handle_usage(const struct service *service, const char *path, struct reply_stream *out) {
    struct rows rows;
    if (service_read_rows(service, &rows, out->err) < 0) return vv_error_code(out->err);
    const int kinds = service_require_path(&rows, path, out->err);
    if (kinds < 0) return kinds;
    struct path_usage total;
    struct listing l = {.rows = &rows, .parent = path, .out = out};
    int rc = moment_pin(&rows, VARVE_PRESENT, &l.now, out->err);
    if (rc == 0) rc = retained_open(&rows, l.now.time, &l.retained, out->err);
    if (rc == 0) rc = history_usage(&rows, path, &total, send_child, &l, out->err);
    if (rc == 0) rc = send_usage(&l, path, (unsigned)kinds, &total);
    retained_close(&l.retained);
    moment_unpin(&l.now);
    return rc;
}
