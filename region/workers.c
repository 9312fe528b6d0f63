#include "region/workers.h"

#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "region/catalog_table.h"
#include "region/commit.h"
#include "region/maintenance.h"
#include "region/set_state.h"

#define SYNC_DELAY_NS VV_NS_PER_S
#define FLUSH_RETRY_NS VV_NS_PER_S

/* A crash may lose five seconds of changes. The filesystem's write buffers can add one second at
 * each end of the span that the log has not synced. */
#define MAX_UNSYNCED_NS (3 * VV_NS_PER_S)

/* Light work is at most 40 commits or 10 MiB a second, in bursts of up to 16 commits. */
#define LIGHT_COMMIT_NS (25 * VV_NS_PER_MS)
#define LIGHT_COMMIT_BYTES (256 * VV_KIB)
#define LIGHT_BURST_NS (16 * LIGHT_COMMIT_NS)

void workers_init(struct workers *w) {
    pthread_mutex_init(&w->mu, NULL);
    pthread_cond_init(&w->changed, NULL);
}

void workers_destroy(struct workers *w) {
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->mu);
}

static void wake(struct workers *w, enum worker worker) {
    if (w->is_wanted[worker]) return;
    pthread_mutex_lock(&w->mu);
    w->is_wanted[worker] = true;
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mu);
}

void workers_wake_compactor(struct workers *w) {
    wake(w, WORKER_COMPACTOR);
}

void workers_announce_room(struct workers *w) {
    pthread_mutex_lock(&w->mu);
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mu);
}

/* Waits to be wanted, and then for `delay_ns`. Returns false when it is time to stop. */
static bool await(struct workers *w, enum worker worker, int64_t delay_ns) {
    pthread_mutex_lock(&w->mu);
    while (!w->is_stopping && !w->is_wanted[worker]) pthread_cond_wait(&w->changed, &w->mu);
    const int64_t deadline = thread_now_ns() + delay_ns;
    while (delay_ns > 0 && !w->is_stopping && thread_wait_until(&w->changed, &w->mu, deadline))
        continue;
    w->is_wanted[worker] = false;
    pthread_mutex_unlock(&w->mu);
    return !w->is_stopping;
}

static bool is_full(const struct region_set *set) {
    return set->fullness >= set->options.memstore_bytes;
}

static bool is_overfull(const struct region_set *set) {
    return set->fullness >= set->options.memstore_bytes + set->options.memstore_bytes / 2;
}

/* Each flush adds a run, and every read pays for each. */
static void let_compaction_catch_up(struct region_set *set) {
    struct workers *const w = &set->workers;
    pthread_mutex_lock(&w->mu);
    for (bool is_behind = true; is_behind && !w->is_stopping;) {
        const uint64_t rounds = w->compactions;
        pthread_mutex_unlock(&w->mu);
        is_behind = compact_is_behind(set);
        if (is_behind) workers_wake_compactor(w);
        pthread_mutex_lock(&w->mu);
        while (is_behind && !w->is_stopping && w->compactions == rounds)
            pthread_cond_wait(&w->changed, &w->mu);
    }
    pthread_mutex_unlock(&w->mu);
}

static void *run_flusher(void *argument) {
    struct region_set *const set = argument;
    struct workers *const w = &set->workers;
    bool is_failing = false;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    while (await(w, WORKER_FLUSHER, is_failing ? FLUSH_RETRY_NS : 0)) {
        if (!is_failing && !is_full(set)) continue;
        let_compaction_catch_up(set);
        vv_error err;
        const bool failed = region_set_flush(set, &err) < 0;
        if (failed && !is_failing) vv_log(VV_LOG_ERROR, "%s", err.msg);
        pthread_mutex_lock(&w->mu);
        w->is_flush_failing = is_failing = failed;
        if (failed) w->is_wanted[WORKER_FLUSHER] = true;
        pthread_cond_broadcast(&w->changed);
        pthread_mutex_unlock(&w->mu);
    }
    return NULL;
}

static bool do_maintenance(struct region_set *set) {
    return catalog_catch_up(set) || split_next_oversized(set) || compact_next(set) ||
           merge_next_undersized(set);
}

static void *run_compactor(void *argument) {
    struct region_set *const set = argument;
    struct workers *const w = &set->workers;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    while (await(w, WORKER_COMPACTOR, 0)) {
        const bool may_be_more = do_maintenance(set);
        pthread_mutex_lock(&w->mu);
        w->compactions++;
        if (may_be_more) w->is_wanted[WORKER_COMPACTOR] = true;
        pthread_cond_broadcast(&w->changed);
        pthread_mutex_unlock(&w->mu);
    }
    return NULL;
}

static void *run_syncer(void *argument) {
    struct region_set *const set = argument;
    vv_error err;
    /* What was logged during a slow sync has done some of its waiting already. */
    while (await(&set->workers, WORKER_SYNCER, SYNC_DELAY_NS - wal_unsynced_age_ns(set->wal))) {
        if (commit_sync_log(set, &err) < 0) {
            vv_log(VV_LOG_ERROR, "%s", err.msg);
            break; /* The log stays failed. */
        }
        (void)shared_publish_seconds(set, &err); /* If this fails, the next flush tries again. */
        /* If this fails, damage to the last records may pass for a torn tail, and no more. */
        (void)wal_mark_synced(set->wal, &err);
    }
    return NULL;
}

int workers_start(struct region_set *set, vv_error *err) {
    static const struct {
        const char *name;
        void *(*run)(void *);
    } kinds[WORKER_COUNT] = {
        [WORKER_FLUSHER] = {"varve-flush", run_flusher},
        [WORKER_COMPACTOR] = {"varve-compact", run_compactor},
        [WORKER_SYNCER] = {"varve-sync", run_syncer},
    };
    struct workers *const w = &set->workers;
    w->is_wanted[WORKER_FLUSHER] = w->is_wanted[WORKER_COMPACTOR] = true;
    for (; w->started < WORKER_COUNT; w->started++) {
        const size_t i = w->started;
        if (thread_start(&w->threads[i], kinds[i].name, kinds[i].run, set, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

void workers_stop(struct workers *w) {
    pthread_mutex_lock(&w->mu);
    w->is_stopping = true;
    pthread_cond_broadcast(&w->changed);
    pthread_mutex_unlock(&w->mu);
    while (w->started > 0) pthread_join(w->threads[--w->started], NULL);
}

static int work_inline(struct region_set *set, vv_error *err) {
    if (is_full(set) && region_set_flush(set, err) < 0) return vv_error_code(err);
    if (atomic_exchange(&set->workers.is_wanted[WORKER_COMPACTOR], false))
        while (do_maintenance(set)) continue;
    return 0;
}

int workers_make_room(struct region_set *set, vv_error *err) {
    struct workers *const w = &set->workers;
    if (!set->options.has_threads) return work_inline(set, err);
    if (!is_overfull(set)) return 0;
    wake(w, WORKER_FLUSHER);
    pthread_mutex_lock(&w->mu);
    while (is_overfull(set) && !w->is_flush_failing && !w->is_stopping)
        pthread_cond_wait(&w->changed, &w->mu);
    const bool is_stuck = w->is_flush_failing && is_overfull(set);
    pthread_mutex_unlock(&w->mu);
    /* Try it here: the cause may be gone, and if not the caller should hear of it. */
    return is_stuck ? region_set_flush(set, err) : 0;
}

void workers_notice(struct region_set *set) {
    wake(&set->workers, WORKER_SYNCER);
    if (is_full(set)) wake(&set->workers, WORKER_FLUSHER);
}

/* A leaky bucket: each commit pushes `busy_until_ns` on, and time catches up with it. Heavy work
 * keeps it full, and so waits only for its first few commits. Of two threads' updates, either will
 * do. */
static bool is_light(struct workers *w, uint64_t bytes, int64_t now_ns) {
    const int64_t cost_ns = LIGHT_COMMIT_NS * (int64_t)(1 + bytes / LIGHT_COMMIT_BYTES);
    const int64_t level_ns = VV_MAX(w->busy_until_ns - now_ns, 0) + cost_ns;
    w->busy_until_ns = now_ns + VV_MIN(level_ns, 2 * LIGHT_BURST_NS);
    return level_ns <= LIGHT_BURST_NS;
}

static int sync_or_stop(struct region_set *set, vv_error *err) {
    /* The commit can be read by now, so the set must not go on as if it had not been made. */
    return commit_sync_log(set, err) < 0 ? region_set_stop(set, err) : 0;
}

int workers_limit_unsynced(struct region_set *set, uint64_t bytes, vv_error *err) {
    if (!set->options.has_threads) return 0;
    if (set->options.sharing && set->options.sharing->syncs_light_work) {
        const int64_t start_ns = thread_now_ns();
        if (is_light(&set->workers, bytes, start_ns)) {
            const int status = sync_or_stop(set, err);
            /* The wait does not drain the bucket. Otherwise slow syncs would hold heavy work down
             * to a rate that passes for light. */
            set->workers.busy_until_ns += thread_now_ns() - start_ns;
            return status;
        }
    }
    return wal_unsynced_age_ns(set->wal) < MAX_UNSYNCED_NS ? 0 : sync_or_stop(set, err);
}
