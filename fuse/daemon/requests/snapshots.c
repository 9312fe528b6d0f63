#include "fs/views/time_text.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/tree.h"
#include "fuse/daemon/requests/user_time.h"

static int add_snapshot(void *context, const char *name, int64_t time, uint64_t own_bytes) {
    Wire__Snapshot snapshot = WIRE__SNAPSHOT__INIT;
    snapshot.name = wire_string(name);
    snapshot.time = time;
    snapshot.own_bytes = own_bytes;
    Wire__Reply reply = WIRE__REPLY__INIT;
    reply.kind_case = WIRE__REPLY__KIND_SNAPSHOT;
    reply.snapshot = &snapshot;
    return reply_stream_add(context, &reply);
}

int handle_create_snapshot(const struct service *service, const Wire__CreateSnapshot *request,
                           struct reply_stream *out) {
    vv_error *const err = out->err;
    struct pinned_time at = {.time = VARVE_PRESENT};
    /* The commit comes first because a snapshot holds every write that has returned. */
    if (snapshot_name_check(request->name, err) < 0 || tree_commit(service, err) < 0 ||
        (request->when &&
         user_time_pin(service->db, request->when, "name one of those", &at, err) < 0)) {
        return vv_error_code(err);
    }
    int64_t time = 0;
    const int rc = varve_snapshot_create(service->db, request->name, at.time, &time, err);
    varve_unpin(at.pin);
    return rc < 0 ? rc : add_snapshot(out, request->name, time, 0);
}

int handle_list_snapshots(const struct service *service, struct reply_stream *out) {
    return varve_snapshot_holdings(service->db, add_snapshot, out, out->err);
}
