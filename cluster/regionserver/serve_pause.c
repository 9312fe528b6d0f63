/* A node's side of a pause: see cluster/client/pause.h. */
#include "cluster/metastore/catalog_lock.h"
#include "cluster/regionserver/state.h"

/* Returns whether it was told to resume. */
static bool await_resume(struct exchange *x) {
    for (;;) {
        Cluster__Call *const next = exchange_await(x, x->call->patience_ms);
        if (!next) return false;
        const Cluster__Method method = next->method;
        cluster__call__free_unpacked(next, NULL);
        if (method != CLUSTER__METHOD__FLUSH) return method == CLUSTER__METHOD__RESUME;
        exchange_answer(x, region_set_flush(regions_of(x->node), &x->err));
    }
}

static int pause_and_catch_up(struct exchange *x, uint64_t sweep) {
    struct node *const m = x->node;
    if (sweep && blob_pins_put_recorded(&m->shared.db->blob_pins, sweep, &x->packed, &x->err) < 0)
        return vv_error_code(&x->err);
    exchange_describe(x);
    exchange_answer(x, 0);
    const bool was_resumed = await_resume(x);
    if (!was_resumed) x->is_over = true;
    /* Without word, the change may be yet to come; once the catalog lock is gone it has been made
     * or never will be. A node that cannot tell which must not go on. */
    if ((!was_resumed && catalog_lock_revoke(&m->writer, x->call->other, &x->err) < 0) ||
        shared_refresh(regions_of(m), REFRESH_TABLES | REFRESH_RULES, &x->err) < 0 ||
        (sweep && node_load_sweep_set(m, &x->err) < 0))
        return region_set_stop(regions_of(m), &x->err);
    return 0;
}

int exchange_pause(struct exchange *x) {
    struct node *const m = x->node;
    const uint64_t sweep = (uint64_t)x->call->number;
    shared_pause(regions_of(m));
    if (sweep) blob_pins_lock(&m->shared.db->blob_pins);
    const int status = pause_and_catch_up(x, sweep);
    if (sweep) blob_pins_unlock(&m->shared.db->blob_pins);
    shared_resume(regions_of(m));
    return status;
}
