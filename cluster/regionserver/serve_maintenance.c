/* A node's answers to the calls that pause it, reshape its regions or give space back. */
#include "cluster/metastore/catalog_lock.h"
#include "cluster/regionserver/node_state.h"
#include "region/retention/erase.h"
#include "region/retention/reclaim.h"

/* ---- A pause: see cluster/client/pause.h ---- */

/* Returns whether it was told to resume. */
static bool await_resume(struct exchange *x) {
    for (;;) {
        Wire__Call *const next = exchange_await(x, x->call->pause->timeout_ms);
        if (!next) return false;
        const Wire__Call__KindCase kind = next->kind_case;
        wire__call__free_unpacked(next, NULL);
        if (kind != WIRE__CALL__KIND_FLUSH) return kind == WIRE__CALL__KIND_RESUME;
        exchange_answer(x, region_set_flush(regions_of(x->node), &x->err));
    }
}

static int pause_and_catch_up(struct exchange *x, const Wire__Pause *pause) {
    struct node *const n = x->node;
    if (pause->sweep && (blob_pins_put_recorded(&n->shared.db->blob_pins, pause->sweep,
                                                &x->pinned_blobs, &x->err) < 0 ||
                         buf_check(&x->pinned_blobs, &x->err) < 0))
        return vv_error_code(&x->err);
    x->answer.pinned_blobs = wire_bytes(buf_slice(&x->pinned_blobs));
    exchange_add_node_status(x);
    exchange_answer(x, 0);
    const bool was_resumed = await_resume(x);
    if (!was_resumed) x->is_over = true;
    /* Without a resume, the caller may still be about to change the catalog. Once its lock has been
     * revoked, that change has been made or never will be. If it cannot be, the node stops. */
    if ((!was_resumed && catalog_lock_revoke(&n->writer, pause->fencing_token, &x->err) < 0) ||
        shared_refresh(regions_of(n), REFRESH_TABLES | REFRESH_RULES, &x->err) < 0 ||
        (pause->sweep && node_load_sweep_set(n, &x->err) < 0))
        return region_set_stop(regions_of(n), &x->err);
    return 0;
}

int serve_pause(struct exchange *x) {
    struct node *const n = x->node;
    const Wire__Pause *const pause = x->call->pause;
    shared_pause(regions_of(n));
    if (pause->sweep) blob_pins_lock(&n->shared.db->blob_pins);
    const int status = pause_and_catch_up(x, pause);
    if (pause->sweep) blob_pins_unlock(&n->shared.db->blob_pins);
    shared_resume(regions_of(n));
    return status;
}

/* ---- The rest ---- */

static int track_blob_pins(struct exchange *x, const Wire__TrackBlobPins *track) {
    struct varve *const db = x->node->shared.db;
    blob_pins_record(&db->blob_pins, track->sweep);
    if (track->sweep == 0) return 0;
    if (track->seals_open_pack) packs_retire(db->packs);
    if (region_set_flush(db->regions, &x->err) < 0 || packs_sync(db->packs, &x->err) < 0 ||
        packs_list_open(db->packs, &x->open_packs, &x->err) < 0)
        return vv_error_code(&x->err);
    x->answer.open_packs = x->open_packs.at;
    x->answer.n_open_packs = x->open_packs.len;
    return 0;
}

static int hand_over(struct region_set *set, const Wire__HandOver *which, vv_error *err) {
    if (which->n_regions == 0) return 0; /* To shared_hand_over, that would mean all. */
    return shared_hand_over(set, which->regions, which->n_regions, which->successor, err);
}

/* These must not pass over a region that the node has just been given, nor go by old rules. */
static int refresh_and_work(struct exchange *x) {
    const Wire__Call *const call = x->call;
    struct region_set *const set = regions_of(x->node);
    struct varve_table *table = NULL;
    if (shared_refresh(set, REFRESH_ALL, &x->err) < 0 ||
        shared_store_find_table(&x->node->shared, call->table, &table, &x->err) < 0)
        return vv_error_code(&x->err);
    switch (call->kind_case) {
    case WIRE__CALL__KIND_REFRESH:
        return 0;
    case WIRE__CALL__KIND_COMPACT:
        return varve_compact(table, &x->err);
    case WIRE__CALL__KIND_SPLIT:
        return varve_split(table, wire_slice(call->split), &x->err);
    case WIRE__CALL__KIND_MERGE:
        return varve_merge(table, wire_slice(call->merge), &x->err);
    case WIRE__CALL__KIND_HAND_OVER:
        return hand_over(set, call->hand_over, &x->err);
    case WIRE__CALL__KIND_MERGE_SMALL_REGIONS: /* The compactor does it, once they are flushed. */
        return region_set_flush(set, &x->err);
    case WIRE__CALL__KIND_RECLAIM:
        return reclaim_cells(set, call->reclaim->is_thorough ? RECLAIM_ALL : RECLAIM_CHEAP,
                             &x->err);
    case WIRE__CALL__KIND_REWRITE_ERASED:
        return shared_check_loaded(set, &x->err) < 0 ? vv_error_code(&x->err)
                                                     : erase_rewrite(set, &x->err);
    default:
        return wire_fail_unknown_call("the server", &x->err);
    }
}

static int dispatch(struct exchange *x) {
    switch (x->call->kind_case) {
    case WIRE__CALL__KIND_FLUSH:
        exchange_add_node_status(x);
        return region_set_flush(regions_of(x->node), &x->err);
    case WIRE__CALL__KIND_TRACK_BLOB_PINS:
        return track_blob_pins(x, x->call->track_blob_pins);
    case WIRE__CALL__KIND_QUIESCE:
        x->answer.dropped_files_in_use = (uint64_t)shared_await_maintenance(regions_of(x->node));
        if (x->call->quiesce->drops_caches) pool_drop_caches(x->node->cluster->pool);
        return 0;
    default:
        return refresh_and_work(x);
    }
}

int serve_maintenance(struct exchange *x) {
    const int status = dispatch(x);
    /* The node is leaving, so the work falls to whoever gets its regions. */
    return status == -ECANCELED ? (x->err.code = -EAGAIN) : status;
}
