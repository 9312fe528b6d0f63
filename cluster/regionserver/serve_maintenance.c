/* A node's answers to the calls that reshape its regions or give space back. */
#include "cluster/regionserver/state.h"
#include "region/retention/erase.h"
#include "region/retention/reclaim.h"

static int record_blob_pins(struct exchange *x) {
    struct varve *const db = x->node->shared.db;
    blob_pins_record(&db->blob_pins, (uint64_t)x->call->number);
    if (x->call->number == 0) return 0;
    if (x->call->time) packs_retire(db->packs);
    if (region_set_flush(db->regions, &x->err) < 0 || packs_sync(db->packs, &x->err) < 0)
        return vv_error_code(&x->err);
    return packs_list_open(db->packs, &x->ids, &x->err);
}

static int change_table(struct exchange *x) {
    struct varve_table *table = NULL;
    if (shared_store_find_table(&x->node->shared, x->call->table, &table, &x->err) < 0)
        return vv_error_code(&x->err);
    if (x->call->method == CLUSTER__METHOD__COMPACT) return varve_compact(table, &x->err);
    const vv_slice row = slice_of_field(x->call->row);
    return x->call->method == CLUSTER__METHOD__SPLIT ? varve_split(table, row, &x->err)
                                                     : varve_merge(table, row, &x->err);
}

/* These must not pass over a region that it has been given, nor go by old rules. */
static int work_on_all(struct exchange *x) {
    const Cluster__Call *const call = x->call;
    struct region_set *const set = regions_of(x->node);
    if (shared_refresh(set, REFRESH_ALL, &x->err) < 0) return vv_error_code(&x->err);
    switch (call->method) {
    case CLUSTER__METHOD__HAND_OVER:
        return call->n_ids > 0 ? shared_hand_over(set, call->ids, call->n_ids, call->other, &x->err)
                               : 0;
    case CLUSTER__METHOD__CLEAN_UP: /* Once they are level, the compactor merges them. */
        return region_set_flush(set, &x->err);
    case CLUSTER__METHOD__RECLAIM:
        return reclaim_cells(set, call->number ? RECLAIM_ALL : RECLAIM_CHEAP, &x->err);
    case CLUSTER__METHOD__SCRUB:
        return shared_check_loaded(set, &x->err) < 0 ? vv_error_code(&x->err)
                                                     : erase_rewrite(set, &x->err);
    case CLUSTER__METHOD__REFRESH:
        return 0;
    default:
        return change_table(x);
    }
}

static int dispatch(struct exchange *x) {
    switch (x->call->method) {
    case CLUSTER__METHOD__FLUSH:
        exchange_describe(x);
        return region_set_flush(regions_of(x->node), &x->err);
    case CLUSTER__METHOD__RECORD:
        return record_blob_pins(x);
    case CLUSTER__METHOD__QUIET:
        x->answer.number = shared_await_maintenance(regions_of(x->node));
        if (x->call->number) pool_drop_caches(x->node->cluster->pool);
        return 0;
    case CLUSTER__METHOD__SPLIT:
    case CLUSTER__METHOD__JOIN:
    case CLUSTER__METHOD__COMPACT:
    case CLUSTER__METHOD__REFRESH:
    case CLUSTER__METHOD__HAND_OVER:
    case CLUSTER__METHOD__CLEAN_UP:
    case CLUSTER__METHOD__RECLAIM:
    case CLUSTER__METHOD__SCRUB:
        return work_on_all(x);
    default:
        return vv_fail(&x->err, -EOPNOTSUPP, "the server does not know that call; upgrade it");
    }
}

int exchange_maintenance(struct exchange *x) {
    const int status = dispatch(x);
    /* It is leaving, and the work falls to whoever gets its regions. */
    return status == -ECANCELED ? (x->err.code = -EAGAIN) : status;
}
