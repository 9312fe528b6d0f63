#include "table/collector.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"
#include "region/retention/erase.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "table/gc.h"
#include "table/size_limit.h"

#define LOW_DISK_BYTES (5 * 1024 * VV_MIB)

enum {
    LOW_DISK_IN = 10, /* Low is under both this part of the disk and LOW_DISK_BYTES. */
    REST_PER_WORK = 20,
    ROUNDS_PER_WINDOW = 8, /* History outstays its "all" by at most one part in this many. */
};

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

int64_t collector_round_ns(struct varve *db) {
    struct rules *const rules = retention_hold_rules(db->regions);
    int64_t period = VV_NS_PER_HOUR;
    for (size_t i = 0; i < rules->list.len; i++)
        period = VV_MIN(period, rules->list.at[i].policy.all_ns / ROUNDS_PER_WINDOW);
    rules_release(rules);
    return VV_MAX(period, VV_NS_PER_S);
}

bool schedule_is_due(const struct collection_schedule *s, struct varve *db) {
    const int64_t now_ns = thread_now_ns();
    const uint64_t max = size_limit_of(db);
    /* History comes within a max's reach by ageing, with no commit and no thinning. */
    const bool may_have_aged = max > 0 && now_ns - s->collected_ns >= VV_NS_PER_HOUR;
    const bool may_have_garbage = s->has_thinned || may_have_aged || max != s->collected_max ||
                                  s->collected_commit != region_set_last_commit(db->regions) ||
                                  erase_is_pending(db->regions);
    return may_have_garbage && now_ns >= s->rest_until_ns;
}

void schedule_begin_collection(struct collection_schedule *s, struct varve *db) {
    s->collected_ns = thread_now_ns();
    s->collected_commit = region_set_last_commit(db->regions);
    s->collected_max = size_limit_of(db);
}

void schedule_end_collection(struct collection_schedule *s, bool is_pressed, bool has_failed) {
    const int64_t end_ns = thread_now_ns();
    s->rest_until_ns = end_ns + (end_ns - s->collected_ns) * (is_pressed ? 1 : REST_PER_WORK);
    s->has_thinned = has_failed; /* So that it is tried again. */
}

static int do_round(struct varve *db, struct collection_schedule *s, vv_error *err) {
    const int thinned = gc_thin(db, err);
    if (thinned < 0) return thinned;
    s->has_thinned |= thinned > 0;
    if (!schedule_is_due(s, db)) return 0;
    const bool was_over = size_limit_is_exceeded(db);
    schedule_begin_collection(s, db);
    const int status = gc_collect_cheaply(db, err);
    schedule_end_collection(s, was_over && !db->collector.is_limit_unmet, status < 0);
    return status;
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
    const int64_t head_start = VV_MAX(collector_round_ns(db) - COLLECTOR_FIRST_ROUND_NS, 0);
    struct collection_schedule s = {.last_round_ns = thread_now_ns() - head_start};
    bool was_disk_low = false;
    int last_failure = 0;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    for (int64_t pause = erase_is_pending(db->regions) ? 0 : VV_NS_PER_S;
         rest(&db->collector, pause); pause = VV_MIN(collector_round_ns(db), COLLECTOR_WATCH_NS)) {
        watch_disk(db, &was_disk_low);
        (void)varve_now(db); /* An idle store too must see whether a jump of the clock lasts. */
        if (thread_now_ns() - s.last_round_ns < collector_round_ns(db) &&
            !size_limit_is_exceeded(db) && !erase_is_pending(db->regions))
            continue;
        s.last_round_ns = thread_now_ns();
        vv_error err;
        const int failure = do_round(db, &s, &err);
        if (failure < 0 && failure != last_failure && failure != -ECANCELED)
            vv_log(VV_LOG_ERROR, "apply retention: %s", err.msg);
        last_failure = failure;
    }
    return NULL;
}

void collector_init(struct collector *c) {
    pthread_mutex_init(&c->mu, NULL);
    pthread_cond_init(&c->changed, NULL);
}

int collector_start(struct varve *db, vv_error *err) {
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

void collector_destroy(struct collector *c) {
    c->is_stopping = true;
    collector_wake(c);
    if (c->is_running) pthread_join(c->thread, NULL);
    pthread_cond_destroy(&c->changed);
    pthread_mutex_destroy(&c->mu);
}
