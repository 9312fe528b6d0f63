/* Applies retention and finishes erasures, in the steps of table/gc.c, with the nodes doing the
 * rewriting. */
#include "base/thread.h"
#include "cluster/client/changes.h"
#include "cluster/client/pause.h"
#include "cluster/master/state.h"
#include "cluster/metastore/catalog_lock.h"
#include "region/retention/erase.h"
#include "region/retention/thinning.h"
#include "table/gc.h"
#include "table/size_limit.h"
#include "table/snapshots.h"

#define SCAN_PATIENCE_NS (10 * VV_NS_PER_S)

static int tell_all(struct master *m, Cluster__Method method, int64_t number, vv_error *err) {
    Cluster__Call call = call_of(method);
    call.number = number;
    return client_ask_all(m->client, &call, CALL_REPEATABLE_LONG, NULL, NULL, err);
}

static void hold_regions_still(struct master *m) {
    pthread_mutex_lock(&m->moving_mu); /* Waits for a move that is under way. */
    m->is_rewriting = true;
    pthread_mutex_unlock(&m->moving_mu);
}

/* ---- Thinning. These return whether any time was removed. ---- */

/* The pins first: whoever makes a snapshot has its time pinned until the row is there. */
static int thin_with_catalog_lock(struct client *c, struct time_window evicted, vv_error *err) {
    time_list pinned = {0};
    time_list named = {0};
    struct rules *planned = NULL;
    int status = client_refresh_rules(c, true, err);
    if (status == 0) status = pins_gather(&c->writer, &pinned, err);
    if (status == 0) status = snapshots_get_times(client_handle(c), &named, err);
    if (status == 0)
        status =
            thinning_plan(mirror_of(c), &(struct thinning){NULL, evicted, &named}, &planned, err);
    if (status == 0) status = shared_save_thinned(mirror_of(c), planned, &pinned, err);
    if (status >= 0 && shared_save_clock(mirror_of(c), err) < 0) status = vv_error_code(err);
    VEC_FREE(&pinned);
    VEC_FREE(&named);
    return status;
}

static int try_thinning(struct client *c, struct time_window evicted, vv_error *err) {
    /* The master's own scans have ended, and must not keep their times. */
    if (client_hear_all(c, err) < 0 || pins_post(&c->pins, err) < 0 ||
        catalog_lock_take(&c->writer, err) < 0)
        return vv_error_code(err);
    const int status = thin_with_catalog_lock(c, evicted, err);
    vv_error ignored; /* Others take it in the end. */
    (void)catalog_lock_release(&c->writer, &ignored);
    return status;
}

static int thin(struct master *m, struct time_window evicted, vv_error *err) {
    struct varve_table *snapshots = NULL;
    if (client_system_table(m->client, SNAPSHOTS_TABLE, &snapshots, err) == 0)
        snapshots_expire(client_handle(m->client), snapshots, mirror_of(m->client));
    struct retry retry = retry_begin(m->client);
    int status = 0;
    do {
        status = try_thinning(m->client, evicted, err);
    } while (retry_again(&retry, &status, err));
    return status > 0 && tell_all(m, CLUSTER__METHOD__REFRESH, 0, err) < 0 ? vv_error_code(err)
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
    if (tell_all(m, CLUSTER__METHOD__SCRUB, 0, err) < 0) return vv_error_code(err);
    const int status = tell_all(m, CLUSTER__METHOD__RECLAIM, true, err);
    if (status == -EBADMSG) *damage = *err;
    if ((status < 0 && status != -EBADMSG) ||
        membership_get_version(pool, &memberships[1], err) < 0)
        return vv_error_code(err);
    const bool has_stood_still = moves == m->moves && memberships[0] == memberships[1];
    return has_stood_still ? 0 : vv_fail(err, -EAGAIN, "regions keep moving");
}

static int rewrite(struct master *m, vv_error *damage, vv_error *err) {
    struct retry retry = retry_begin(m->client);
    int status = 0;
    do {
        hold_regions_still(m);
        status = try_rewriting(m, damage, err);
    } while (retry_again(&retry, &status, err));
    m->is_rewriting = false;
    return status;
}

static int end_erasure(struct master *m, vv_error *err) {
    struct client *const c = m->client;
    const int is_read = master_remove_unused_files(m, SCAN_PATIENCE_NS, err);
    if (is_read > 0)
        return vv_fail(err, -EBUSY,
                       "an open scan holds files with the erased cells; they go with it");
    struct env *const env = c->mirror.env;
    if (is_read < 0 || tell_all(m, CLUSTER__METHOD__QUIET, true, err) < 0 ||
        object_try_remove(env, OBJECT_ERASURES, 0, err) < 0 ||
        client_refresh_rules(c, true, err) < 0)
        return vv_error_code(err);
    pool_drop_caches(c->cluster->pool);
    return tell_all(m, CLUSTER__METHOD__REFRESH, 0, err);
}

static int scrub_locked(struct master *m, vv_error *err) {
    vv_error damage = {0};
    const bool is_done = rewrite(m, &damage, err) >= 0 && master_sweep(m, SWEEP_ALL, err) >= 0 &&
                         end_erasure(m, err) >= 0;
    return gc_erasure_outcome(is_done, &damage, err);
}

static int finish_erasure_locked(struct master *m, vv_error *err) {
    if (client_refresh_rules(m->client, true, err) < 0) return vv_error_code(err);
    return erase_is_pending(mirror_of(m->client)) ? scrub_locked(m, err) : 0;
}

static int begin_collecting(struct master *m, vv_error *err) {
    if (master_lock_files(m, true, err) < 0) return vv_error_code(err);
    m->is_collecting = true;
    return 0;
}

static int end_collecting(struct master *m, int status) {
    m->is_collecting = false;
    master_unlock_files(m);
    return status;
}

struct erasing {
    struct master *master;
    const struct varve_erasure *places;
    size_t count;
};

static int record_erasure(void *context, vv_error *err) {
    const struct erasing *const e = context;
    return erase_begin(mirror_of(e->master->client), e->places, e->count, err);
}

int master_erase(struct master *m, const struct varve_erasure *places, size_t count,
                 vv_error *err) {
    struct erasing erasing = {m, places, count};
    const struct pause pause = {.work = record_erasure, .context = &erasing};
    if (begin_collecting(m, err) < 0) return vv_error_code(err);
    int status = count > 0 ? finish_erasure_locked(m, err) : 0;
    if (status == 0 && count > 0) status = pause_run(m->client, &pause, err);
    if (status == 0) status = scrub_locked(m, err);
    return end_collecting(m, status);
}

/* ---- Collecting ---- */

static int plan_locked(struct master *m, struct size_plan *plan, vv_error *err) {
    struct cluster_view view;
    if (master_open_view(m, VIEW_FLUSHED, &view, err) < 0) return vv_error_code(err);
    return view_close(&view, size_limit_plan(view.db, NULL, plan, err), err);
}

static int measure_locked(struct master *m, uint64_t *bytes, vv_error *err) {
    struct cluster_view view;
    if (master_open_view(m, VIEW_FLUSHED, &view, err) < 0) return vv_error_code(err);
    *bytes = db_stored_bytes(view.db);
    return view_close(&view, 0, err);
}

static int free_space_locked(struct master *m, bool is_thorough, vv_error *err) {
    vv_error setback;
    if (is_thorough) hold_regions_still(m);
    const int status = tell_all(m, CLUSTER__METHOD__RECLAIM, is_thorough, &setback);
    m->is_rewriting = false;
    if (status < 0 && status != -EBADMSG && status != -ENOSPC) return vv_fail_as(err, &setback);
    if (master_sweep(m, is_thorough ? SWEEP_THOROUGH : SWEEP_CHEAP, err) < 0 ||
        client_prune_seconds(m->client, err) < 0 || master_remove_unused_files(m, 0, err) < 0)
        return vv_error_code(err);
    return status < 0 ? vv_fail_as(err, &setback) : 0;
}

static int collect_locked(struct master *m, bool is_thorough, struct size_plan *plan,
                          uint64_t *freed, vv_error *err) {
    uint64_t after = 0;
    /* An erasure that damage or a scan holds up must not keep the pool full. */
    vv_error unfinished;
    const bool has_erased = finish_erasure_locked(m, &unfinished) == 0;
    if (plan_locked(m, plan, err) < 0 || thin(m, plan->evicted, err) < 0 ||
        free_space_locked(m, is_thorough || size_plan_is_urgent(plan), err) < 0 ||
        ((freed || size_plan_is_over(plan)) && measure_locked(m, &after, err) < 0))
        return vv_error_code(err);
    size_limit_report(plan, after, &m->is_limit_unmet);
    if (freed) *freed = plan->stored_bytes - VV_MIN(plan->stored_bytes, after);
    return has_erased ? 0 : vv_fail_as(err, &unfinished);
}

int master_gc(struct master *m, uint64_t *freed_bytes, vv_error *err) {
    if (begin_collecting(m, err) < 0) return vv_error_code(err);
    struct size_plan plan = {0};
    return end_collecting(m, collect_locked(m, true, &plan, freed_bytes, err));
}

/* ---- In the background ---- */

static int do_round_locked(struct master *m, struct collection_schedule *s, vv_error *err) {
    struct varve *const mirror = m->client->mirror.db;
    const int thinned = thin(m, (struct time_window){0}, err);
    if (thinned < 0) return thinned;
    s->has_thinned |= thinned > 0;
    if (!schedule_is_due(s, mirror)) return 0;
    struct size_plan plan = {0};
    schedule_begin_collection(s, mirror);
    const int status = collect_locked(m, false, &plan, NULL, err);
    schedule_end_collection(s, size_plan_is_over(&plan) && !m->is_limit_unmet, status < 0);
    return status;
}

int master_collect_if_due(struct master *m, vv_error *err) {
    struct collection_schedule *const s = &m->schedule;
    struct client *const c = m->client;
    if (client_refresh_rules(c, true, err) < 0) return vv_error_code(err);
    int64_t period_ns = collector_round_ns(c->mirror.db);
    if (size_limit_of(c->mirror.db) > 0 || erase_is_pending(mirror_of(c)))
        period_ns = VV_MIN(period_ns, COLLECTOR_WATCH_NS);
    if (s->last_round_ns == 0)
        s->last_round_ns = thread_now_ns() - VV_MAX(period_ns - COLLECTOR_FIRST_ROUND_NS, 0);
    if (thread_now_ns() - s->last_round_ns < period_ns) return 0;
    s->last_round_ns = thread_now_ns();
    if (begin_collecting(m, err) < 0) return vv_error_code(err);
    return end_collecting(m, do_round_locked(m, s, err));
}
