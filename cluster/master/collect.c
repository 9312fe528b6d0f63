/* A cluster's steps for the garbage collector in table/gc.h. The master decides, and the nodes do
 * the rewriting. */
#include "base/thread.h"
#include "cluster/client/changes_table.h"
#include "cluster/client/pause.h"
#include "cluster/master/master.h"
#include "cluster/metastore/catalog_lock.h"
#include "region/retention/erase.h"
#include "region/retention/thinning.h"
#include "table/gc.h"
#include "table/size_limit.h"
#include "table/snapshots.h"

#define SCAN_PATIENCE_NS (10 * VV_NS_PER_S)

static int tell_all(struct master *m, Wire__Call *call, vv_error *err) {
    return client_ask_all(m->client, call, CALL_IDEMPOTENT_LONG, NULL, NULL, err);
}

static void hold_regions_still(struct master *m) {
    pthread_mutex_lock(&m->moving_mu); /* Waits for a move that is under way. */
    m->is_rewriting = true;
    pthread_mutex_unlock(&m->moving_mu);
}

/* ---- Thinning. These return whether any time was removed. ---- */

/* The pins are read before the snapshots, since whoever makes a snapshot pins its time until the
 * snapshot's row is there. */
static int thin_with_catalog_lock(struct client *c, struct time_window evicted, vv_error *err) {
    time_list pinned = {0};

    struct rules *planned = NULL;
    int status = shared_refresh(mirror_of(c), REFRESH_TABLES, err); /* For the clones' forks. */
    if (status == 0) status = client_refresh_rules(c, true, err);
    if (status == 0) status = pins_list_posted(&c->writer, &pinned, err);
    if (status == 0)
        status = gc_plan_thinning(client_handle(c), mirror_of(c), evicted, &planned, err);
    if (status == 0) status = shared_save_thinned(mirror_of(c), planned, &pinned, err);
    if (status >= 0 && shared_save_clock(mirror_of(c), err) < 0) status = vv_error_code(err);
    VEC_FREE(&pinned);

    return status;
}

static int try_thinning(struct client *c, struct time_window evicted, vv_error *err) {
    /* The master's own scans have ended, and must not keep their times. */
    if (client_ping_all(c, err) < 0 || pins_post(&c->pins, err) < 0 ||
        catalog_lock_take(&c->writer, err) < 0)
        return vv_error_code(err);
    const int status = thin_with_catalog_lock(c, evicted, err);
    vv_error ignored; /* If this fails, the next process to want the lock takes it over. */
    (void)catalog_lock_release(&c->writer, &ignored);
    return status;
}

static int thin(void *context, struct time_window evicted, vv_error *err) {
    struct master *const m = context;
    struct varve_table *snapshots = NULL;
    if (client_system_table(m->client, SNAPSHOTS_TABLE, &snapshots, err) == 0)
        snapshots_expire(client_handle(m->client), snapshots, mirror_of(m->client));
    struct retry retry = retry_begin(m->client);
    int status = 0;
    do {
        status = try_thinning(m->client, evicted, err);
    } while (retry_again(&retry, &status, err));
    return status > 0 && tell_all(m, WIRE_EMPTY_CALL(REFRESH), err) < 0 ? vv_error_code(err)
                                                                        : status;
}

/* ---- Erasing ---- */

/* A region that moves meanwhile may go from a node that had yet to rewrite it to one that has
 * finished. */
static int try_rewriting(struct master *m, vv_error *damage, vv_error *err) {
    struct pool *const pool = m->client->cluster->pool;
    uint64_t memberships[2] = {0};
    if (membership_get_version(pool, &memberships[0], err) < 0) return vv_error_code(err);
    const int unassigned = master_assign(m, err);
    if (unassigned != 0)
        return unassigned < 0 ? unassigned : vv_fail(err, -EAGAIN, "a region has no server");
    const uint64_t moves = m->moves;
    if (tell_all(m, WIRE_EMPTY_CALL(REWRITE_ERASED), err) < 0) return vv_error_code(err);
    const int status =
        tell_all(m, WIRE_CALL(RECLAIM, .reclaim = WIRE_NEW(reclaim, .is_thorough = true)), err);
    if (status == -EBADMSG) *damage = *err;
    if ((status < 0 && status != -EBADMSG) ||
        membership_get_version(pool, &memberships[1], err) < 0)
        return vv_error_code(err);
    const bool has_stood_still = moves == m->moves && memberships[0] == memberships[1];
    return has_stood_still ? 0 : vv_fail(err, -EAGAIN, "regions keep moving");
}

static int erase_cells(void *context, vv_error *damage, vv_error *err) {
    struct master *const m = context;
    struct retry retry = retry_begin(m->client);
    int status = 0;
    do {
        hold_regions_still(m);
        status = try_rewriting(m, damage, err);
    } while (retry_again(&retry, &status, err));
    m->is_rewriting = false;
    return status;
}

static int end_erasure(void *context, vv_error *err) {
    struct master *const m = context;
    struct client *const c = m->client;
    const int is_read = master_remove_unused_files(m, SCAN_PATIENCE_NS, err);
    if (is_read > 0)
        return vv_fail(err, -EBUSY,
                       "an open scan holds files with the erased cells; they go with it");
    struct env *const env = c->mirror.env;
    if (is_read < 0 ||
        tell_all(m, WIRE_CALL(QUIESCE, .quiesce = WIRE_NEW(quiesce, .drops_caches = true)), err) <
            0 ||
        object_try_remove(env, OBJECT_ERASURES, 0, err) < 0 ||
        client_refresh_rules(c, true, err) < 0)
        return vv_error_code(err);
    pool_drop_caches(c->cluster->pool);
    return tell_all(m, WIRE_EMPTY_CALL(REFRESH), err);
}

static int has_erasure(void *context, vv_error *err) {
    struct client *const c = ((struct master *)context)->client;
    if (client_refresh_rules(c, true, err) < 0) return vv_error_code(err);
    return erase_is_pending(mirror_of(c));
}

struct erasing {
    struct master *master;
    const struct varve_erasure *targets;
    size_t count;
};

static int record_erasure(void *context, vv_error *err) {
    const struct erasing *const e = context;
    return erase_begin(mirror_of(e->master->client), e->targets, e->count, err);
}

/* In a pause, so that every node agrees on which commits came before it. */
static int begin_erasure(void *context, const struct varve_erasure *targets, size_t count,
                         vv_error *err) {
    struct master *const m = context;
    struct erasing erasing = {m, targets, count};
    return pause_run(m->client, &(struct pause){.work = record_erasure, .context = &erasing}, err);
}

/* ---- Collecting ---- */

static int plan(void *context, struct size_plan *out, vv_error *err) {
    struct master *const m = context;
    struct cluster_view view;
    if (master_open_view(m, VIEW_FLUSHED, &view, err) < 0) return vv_error_code(err);
    return view_close(&view, size_limit_plan(view.db, NULL, out, err), err);
}

static int measure(void *context, uint64_t *bytes, vv_error *err) {
    struct master *const m = context;
    struct cluster_view view;
    if (master_open_view(m, VIEW_FLUSHED, &view, err) < 0) return vv_error_code(err);
    *bytes = db_stored_bytes(view.db);
    return view_close(&view, 0, err);
}

static int reclaim(void *context, bool is_thorough, vv_error *err) {
    struct master *const m = context;
    if (is_thorough) hold_regions_still(m);
    const int status = tell_all(
        m, WIRE_CALL(RECLAIM, .reclaim = WIRE_NEW(reclaim, .is_thorough = is_thorough)), err);
    m->is_rewriting = false;
    return status;
}

static int clean_up(void *context, vv_error *err) {
    struct master *const m = context;
    if (client_prune_seconds(m->client, err) < 0 || master_remove_unused_files(m, 0, err) < 0)
        return vv_error_code(err);
    return 0;
}

static int update_deltas(void *context, struct delta_round round, vv_error *err) {
    struct master *const m = context;
    struct cluster_view view;
    if (master_open_view(m, VIEW_FLUSHED, &view, err) < 0) return vv_error_code(err);
    round.view = view.db;
    round.store = m->client->mirror.db;
    round.is_cancelled = master_is_interrupted;
    round.context = m;
    return view_close(&view, deltas_update(&round, err), err);
}

static int lock(void *context, vv_error *err) {
    struct master *const m = context;
    if (master_lock_files(m, true, err) < 0) return vv_error_code(err);
    m->is_collecting = true;
    return 0;
}

static void unlock(void *context) {
    struct master *const m = context;
    m->is_collecting = false;
    master_unlock_files(m);
}

const struct gc_ops master_gc_steps = {
    lock,     unlock,      measure,       plan,        thin,        reclaim,      master_sweep,
    clean_up, has_erasure, begin_erasure, erase_cells, end_erasure, update_deltas};

int master_collect_if_due(struct master *m, vv_error *err) {
    const int is_erasing = has_erasure(m, err);
    if (is_erasing < 0) return is_erasing;
    /* Only a collection's view of all regions tells whether the cluster is over its max. */
    const bool is_watched = is_erasing || m->gc.is_requested || size_limit_of(m->gc.db) > 0;
    return gc_run_if_due(&m->gc, is_watched ? GC_WATCH_NS : VARVE_FOREVER, err);
}
