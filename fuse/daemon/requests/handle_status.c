/* The request of `varve status`. */
#include <unistd.h>

#include "fuse/daemon/requests/directory_rules.h"
#include "fuse/daemon/requests/handlers.h"
#include "fuse/kernel/mounts.h"
#include "region/space.h"
#include "rpc/messages.h"

struct latency_room {
    Wire__Latency *list[REQUEST_KINDS];
    Wire__Latency messages[REQUEST_KINDS];
    uint64_t counts[REQUEST_KINDS][LATENCY_BUCKETS];
};

static void add_latencies(const struct latencies *found, struct latency_room *room,
                          Wire__Status *status) {
    status->latencies = room->list;
    for (enum request_kind kind = 0; kind < REQUEST_KINDS; kind++) {
        Wire__Latency *const latency = &room->messages[kind];
        wire__latency__init(latency);
        latency->kind = wire_string(request_kind_name(kind));
        latency->total_ns = found->of[kind].total_ns;
        latency->counts = room->counts[kind];
        latency->n_counts = LATENCY_BUCKETS;
        for (size_t i = 0; i < LATENCY_BUCKETS; i++) latency->counts[i] = found->of[kind].counts[i];
        if (latency->total_ns > 0) room->list[status->n_latencies++] = latency;
    }
}

/* Damage to the tree must not keep the rest from being shown. */
static int send_with_directory_rules(struct varve *db, Wire__Status status,
                                     struct reply_stream *out) {
    struct directory_rules rules = {0};
    vv_error unreadable;
    int rc = 0;
    if (directory_rules_read(db, &rules, &unreadable) < 0)
        rc =
            reply_stream_notice(out, "cannot list the policies of directories: %s", unreadable.msg);
    status.directory_rules = &rules.message;
    if (rc == 0) rc = reply_stream_add(out, WIRE_REPLY(STATUS, .status = &status));
    directory_rules_free(&rules);
    return rc;
}

int handle_status(const struct service *service, struct reply_stream *out) {
    struct varve_status found;
    struct varve_statistics counted;
    struct varve_lock lock;
    struct space space;
    /* First, since in a cluster it flushes, which changes the other figures. */
    if (system_measure_space(service->db, &space, out->err) < 0 ||
        varve_status(service->db, &found, out->err) < 0 ||
        varve_lock_get(service->db, NULL, &lock, out->err) < 0 ||
        varve_statistics(service->db, &counted, out->err) < 0) {
        return vv_error_code(out->err);
    }
    struct varve_retention policy;
    char policy_text[VARVE_RETENTION_TEXT_SIZE];
    varve_retention_get_tiers(service->db, NULL, &policy);
    varve_retention_format(&policy, lock.age_ns, policy_text);

    Wire__Status status = wire_from_status(&found);
    Wire__Statistics statistics = wire_from_statistics(&counted);
    status.statistics = &statistics;
    status.space = WIRE_NEW(
        space, .history_bytes = space.history_bytes, .garbage_bytes = space.garbage_bytes,
        .live_logical_bytes = space.live_logical_bytes,
        .history_logical_bytes = space.history_logical_bytes, .is_estimate = space.is_estimate);
    status.store = wire_string(service->store);
    status.policy = policy_text;
    Wire__Lock lock_message = wire_from_lock(&lock);
    status.lock = &lock_message;
    status.oldest_readable = varve_readable_after(service->db, NULL, found.created);
    Wire__Daemon daemon = WIRE__DAEMON__INIT;
    char mount_point[PATH_MAX];
    struct latency_room room;
    if (service->mounts) {
        add_latencies(mounts_latencies(service->mounts), &room, &status);
        mounts_main_dir(service->mounts, mount_point);
        daemon.pid = (uint32_t)getpid();
        daemon.mount_point = mount_point;
        status.daemon = &daemon;
    }
    return send_with_directory_rules(service->db, status, out);
}
