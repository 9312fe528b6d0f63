/* A cluster client's clock, and varve_fix_past. */
#include "cluster/client/node_calls.h"
#include "cluster/regionserver/hybrid_timestamp.h"

int64_t client_now(struct client *c) {
    struct clock *const clock = shared_clock(mirror_of(c));
    if (!c->node) return clock_tick(clock);
    struct clock *const of_node = shared_clock(node_store(c->node)->regions);
    clock_raise(clock, clock_tick(of_node));
    const int64_t now = clock_tick(clock);
    clock_raise(of_node, now);
    return now;
}

int client_take_last_commit(void *client, const Wire__Answer *answer, vv_error *err) {
    (void)err;
    if (answer->node_status)
        shared_advance(mirror_of(client),
                       VV_MIN(answer->node_status->last_commit, answer->timestamp->store));
    return 0;
}

/* The refresh covers nodes that have left: the owners' records have the times of their commits. */
int client_ping_all(struct client *c, vv_error *err) {
    if (client_ask_all(c, WIRE_EMPTY_CALL(PING), CALL_IDEMPOTENT, client_take_last_commit, c, err) <
        0)
        return vv_error_code(err);
    return shared_refresh(mirror_of(c), REFRESH_REGIONS, err);
}

int client_check_not_future(struct client *c, int64_t time, vv_error *err) {
    if (time < 0) return vv_fail(err, -ERANGE, "that time is before 1970");
    if (time <= client_now(c)) return 0;
    if (client_ping_all(c, err) < 0) return vv_error_code(err);
    return time <= client_now(c) ? 0 : vv_fail(err, -ERANGE, "that time is in the future");
}

int64_t cluster_now(struct varve *db) {
    return client_now(client_of(db));
}

int64_t cluster_time_ago(struct varve *db, int64_t duration_ns) {
    (void)client_now(client_of(db));
    return varve_time_ago(client_of(db)->mirror.db, duration_ns);
}

int64_t cluster_time_of_system(struct varve *db, int64_t system_ns) {
    (void)client_now(client_of(db));
    return varve_time_of_system(client_of(db)->mirror.db, system_ns);
}

int64_t cluster_last_commit(struct varve *db) {
    struct client *const c = client_of(db);
    vv_error ignored;
    /* This call cannot fail. If some node does not answer, reads as of now still agree with each
     * other. */
    if (client_ping_all(c, &ignored) < 0) return client_now(c);
    return region_set_last_commit(mirror_of(c));
}

/* A server would refuse a client whose clock is from before a rewind. This time goes straight to
 * the metastore, so the client has to check for that itself. */
static int raise_lower_bound(struct client *c, int64_t lower_bound, vv_error *err) {
    uint64_t rewinds = 0;
    if (membership_get_rewinds(c->cluster->pool, &rewinds, err) < 0) return vv_error_code(err);
    if (rewinds != shared_clock(mirror_of(c))->rewinds) return hybrid_timestamp_refuse_rewound(err);
    return membership_raise_lower_bound(&c->writer, lower_bound, err);
}

/* The ping moves the nodes' clocks past the time. A node that joins later reads the lower bound
 * instead. */
int cluster_fix_past(struct varve *db, int64_t time, vv_error *err) {
    struct client *const c = client_of(db);
    if (time < region_set_created(mirror_of(c)))
        return vv_fail(err, -ERANGE, "that time is before the store was made");
    int64_t fixed = c->fixed;
    if (time <= fixed) return 0;
    if (client_check_not_future(c, time, err) < 0) return vv_error_code(err);
    const int64_t lower_bound = client_now(c);
    if (raise_lower_bound(c, lower_bound, err) < 0 ||
        client_ask_all(c, WIRE_EMPTY_CALL(PING), CALL_IDEMPOTENT, NULL, NULL, err) < 0)
        return vv_error_code(err);
    while (fixed < lower_bound && !atomic_compare_exchange_weak(&c->fixed, &fixed, lower_bound))
        continue;
    return 0;
}

/* Only this process's node can have unsynced commits, since a server syncs before it answers. */
int cluster_sync(struct varve *db, vv_error *err) {
    const struct client *const c = client_of(db);
    return c->node ? varve_sync(node_store(c->node), err) : 0;
}
