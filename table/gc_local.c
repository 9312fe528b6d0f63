#include "table/gc_local.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "region/changed_seconds.h"
#include "region/retention/destroyed.h"
#include "region/retention/erase.h"
#include "region/retention/reclaim.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/snapshots.h"

#define LOW_DISK_BYTES (5 * 1024 * VV_MIB)

enum {
    LOW_DISK_IN = 10, /* Low is under both this part of the disk and LOW_DISK_BYTES. */
    /* A sweep takes time by the size of the store. So the caller waits for one only if a destroyed
     * table had blobs of one part in this many of that. */
    WORTH_SWEEPING_IN = 1024,
};

/* ---- The steps ---- */

static int lock(void *context, vv_error *err) {
    (void)err;
    pthread_mutex_lock(&((struct varve *)context)->gc_mu);
    return 0;
}

static void unlock(void *context) {
    pthread_mutex_unlock(&((struct varve *)context)->gc_mu);
}

static int measure(void *db, uint64_t *stored_bytes, vv_error *err) {
    (void)err;
    *stored_bytes = db_stored_bytes(db);
    return 0;
}

static int plan(void *context, struct size_plan *out, vv_error *err) {
    struct varve *const db = context;
    if (region_set_flush(db->regions, err) < 0) return vv_error_code(err);
    return size_limit_plan(db, NULL, out, err);
}

static int thin(void *context, struct time_window evicted, vv_error *err) {
    struct varve *const db = context;
    struct rules *planned = NULL;
    snapshots_expire(db, db->snapshots, db->regions);
    pthread_mutex_lock(&db->snapshots_mu);
    int status = gc_plan_thinning(db, db->regions, evicted, &planned, err);
    if (status == 0) status = retention_adopt(db->regions, planned, err);
    pthread_mutex_unlock(&db->snapshots_mu);
    return status;
}

static int reclaim(void *context, bool is_thorough, vv_error *err) {
    struct varve *const db = context;
    return reclaim_cells(db->regions, is_thorough ? RECLAIM_ALL : RECLAIM_CHEAP, err);
}

static int sweep(void *db, enum sweep_effort effort, vv_error *err) {
    return sweep_local_store(db, effort, err);
}

static int clean_up(void *context, vv_error *err) {
    struct varve *const db = context;
    if (changes_prune(db->regions, err) < 0) return vv_error_code(err);
    return region_set_flush(db->regions, err);
}

static int has_erasure(void *context, vv_error *err) {
    (void)err;
    return erase_is_pending(((struct varve *)context)->regions);
}

static int begin_erasure(void *context, const struct varve_erasure *targets, size_t count,
                         vv_error *err) {
    return erase_begin(((struct varve *)context)->regions, targets, count, err);
}

static int erase_cells(void *context, vv_error *damage, vv_error *err) {
    struct varve *const db = context;
    if (erase_rewrite(db->regions, err) < 0) return vv_error_code(err);
    const int status = reclaim(db, true, err);
    if (status == -EBADMSG) *damage = *err;
    return status == -EBADMSG ? 0 : status;
}

static int end_erasure(void *context, vv_error *err) {
    return erase_end(((struct varve *)context)->regions, err);
}

static int update_deltas(void *db, struct delta_round round, vv_error *err) {
    round.view = round.store = round.context = db;
    round.is_cancelled = collector_is_stopping;
    if (region_set_flush(round.view->regions, err) < 0) return vv_error_code(err);
    return deltas_update(&round, err);
}

static const struct gc_ops local_steps = {
    lock,     unlock,      measure,       plan,        thin,        reclaim,      sweep,
    clean_up, has_erasure, begin_erasure, erase_cells, end_erasure, update_deltas};

/* ---- On request ---- */

int embedded_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    return gc_collect(&db->collector.gc, freed_bytes, err);
}

int embedded_system_thin(struct varve *db, vv_error *err) {
    pthread_mutex_lock(&db->gc_mu);
    const int thinned = thin(db, (struct time_window){0}, err);
    pthread_mutex_unlock(&db->gc_mu);
    return VV_MIN(thinned, 0);
}

int embedded_gc_estimate_tiers(struct varve *db, const struct varve_retention *policy,
                               uint64_t *bytes, vv_error *err) {
    struct size_plan plan;
    if (size_limit_plan(db, policy, &plan, err) < 0) return vv_error_code(err);
    return holdings_estimate(db, policy, plan.evicted, bytes, err);
}

int embedded_system_tables_erase(struct varve *db, const struct varve_erasure *targets,
                                 size_t count, vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (gc_check_erasure(db, &targets[i], err) < 0) return vv_error_code(err);
    return gc_erase(&db->collector.gc, targets, count, err);
}

int embedded_erase(struct varve *db, const struct varve_erasure *targets, size_t count,
                   vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (db_refuse_system(varve_table_schema(targets[i].table), err) < 0)
            return vv_error_code(err);
    return embedded_system_tables_erase(db, targets, count, err);
}

/* Returns whether that has left nothing of the table. */
static int free_destroyed_locked(struct varve *db, const struct varve_table *t, vv_error *err) {
    uint64_t blob_bytes = 0;
    if (region_set_flush(db->regions, err) < 0 ||
        destroyed_release_all(db->regions, &blob_bytes, err) < 0)
        return vv_error_code(err);
    if (blob_bytes == 0) return t->is_released;
    if (blob_bytes < db_stored_bytes(db) / WORTH_SWEEPING_IN) return 0;
    return sweep(db, SWEEP_THOROUGH, err) < 0 ? vv_error_code(err) : t->is_released;
}

void collector_free_destroyed(struct varve *db, const struct varve_table *t) {
    int is_done = 0;
    vv_error ignored; /* The collector will meet the same failure, and report it. */
    /* A copy or a check may hold the lock for hours. */
    if (pthread_mutex_trylock(&db->gc_mu) == 0) {
        is_done = free_destroyed_locked(db, t, &ignored);
        pthread_mutex_unlock(&db->gc_mu);
    }
    const int64_t next = t->fork.time + 1;
    const bool had_kept_fork = t->parent && varve_readable_after(db, t->parent, next) != next;
    if (is_done <= 0 || had_kept_fork) collector_request(&db->collector);
}

/* ---- The thread ---- */

bool collector_is_disk_low(struct env_space space) {
    return space.free_bytes < VV_MIN(space.total_bytes / LOW_DISK_IN, LOW_DISK_BYTES);
}

static void watch_disk(struct varve *db, bool *was_low) {
    vv_error err;
    struct env_space space;
    (void)db->env->ops->room(db->env); /* An idle store keeps its reserve filled too. */
    if (db->env->ops->space(db->env, &space, &err) < 0) return;
    const bool is_low = collector_is_disk_low(space);
    if (is_low && !*was_low)
        vv_log(VV_LOG_WARNING,
               "the store's disk has only %" PRIu64 " MiB free; deleted files take space until "
               "their history goes: see varve du, varve retain and varve gc",
               space.free_bytes / VV_MIB);
    *was_low = is_low;
}

/* Returns false when it is time to stop. */
static bool rest(struct collector *c, int64_t duration_ns) {
    const int64_t deadline = thread_now_ns() + duration_ns;
    pthread_mutex_lock(&c->mu);
    while (!c->is_stopping && !c->is_woken && thread_wait_until(&c->changed, &c->mu, deadline))
        continue;
    c->is_woken = false;
    pthread_mutex_unlock(&c->mu);
    return !c->is_stopping;
}

static void *run(void *argument) {
    struct varve *const db = argument;

    bool was_disk_low = false;
    int last_status = 0;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    for (int64_t pause = erase_is_pending(db->regions) ? 0 : VV_NS_PER_S;
         rest(&db->collector, pause); pause = VV_MIN(gc_period_ns(db), GC_WATCH_NS)) {
        watch_disk(db, &was_disk_low);
        (void)varve_now(db); /* An idle store too must see whether a jump of the clock lasts. */

        const bool is_urgent = size_limit_is_exceeded(db) || erase_is_pending(db->regions) ||
                               db->blobs.has_pinned_delta || db->collector.gc.is_requested;
        vv_error err;
        const int status = gc_run_if_due(&db->collector.gc, is_urgent ? 0 : VARVE_FOREVER, &err);
        if (status < 0 && status != last_status && status != -ECANCELED)
            vv_log(VV_LOG_ERROR, "apply retention: %s", err.msg);
        if (status != 0) last_status = status;
    }
    return NULL;
}

void collector_init(struct varve *db) {
    struct collector *const c = &db->collector;
    gc_init(&c->gc, &local_steps, db, db);
    pthread_mutex_init(&c->mu, NULL);
    pthread_cond_init(&c->changed, NULL);
}

int collector_start(struct varve *db, vv_error *err) {
    db->collector.gc.last_round_ns = thread_now_ns(); /* It may have been read-only until now. */
    const int status = thread_start(&db->collector.thread, "varve-gc", run, db, err);
    db->collector.is_running = status == 0;
    return status;
}

void collector_wake(struct collector *c) {
    pthread_mutex_lock(&c->mu);
    c->is_woken = true;
    pthread_cond_signal(&c->changed);
    pthread_mutex_unlock(&c->mu);
}

void collector_request(struct collector *c) {
    c->gc.is_requested = true;
    collector_wake(c);
}

bool collector_is_stopping(void *db) {
    return ((struct varve *)db)->collector.is_stopping;
}

void collector_destroy(struct collector *c) {
    c->is_stopping = true;
    collector_wake(c);
    if (c->is_running) pthread_join(c->thread, NULL);
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->mu);
}
