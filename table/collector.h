/* The thread that applies retention in the background, and watches the disk. */
#ifndef VARVE_TABLE_COLLECTOR_H
#define VARVE_TABLE_COLLECTOR_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/env/env.h"
#include "region/region_set.h"

#define COLLECTOR_WATCH_NS (10 * VV_NS_PER_S)
/* For stores that are never open for an hour. */
#define COLLECTOR_FIRST_ROUND_NS (10 * VV_NS_PER_MINUTE)

/* How often retention is due, by the store's policies. */
int64_t collector_round_ns(struct varve *db);

/* What a collecting thread remembers: this one, or a cluster's master's. */
struct collection_schedule {
    int64_t last_round_ns; /* These three on thread_now_ns. */
    int64_t rest_until_ns;
    int64_t collected_ns;
    int64_t collected_commit; /* The last commit before the last collection, */
    uint64_t collected_max;   /* and the policy's max then. */
    bool has_thinned;         /* Since then. */
};

/* Whether there may be something to free, and the thread has had its rest. */
bool schedule_is_due(const struct collection_schedule *s, struct varve *db);

/* Around a collection. One that has work left to get under a max is followed by a short rest. */
void schedule_begin_collection(struct collection_schedule *s, struct varve *db);
void schedule_end_collection(struct collection_schedule *s, bool is_pressed, bool has_failed);

struct collector {
    pthread_t thread;
    bool is_running;
    _Atomic bool is_stopping;
    _Atomic bool is_limit_unmet; /* For size_limit_report. */
    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_woken;
};

void collector_init(struct collector *c);
int collector_start(struct varve *db, vv_error *err);
void collector_wake(struct collector *c);    /* After a policy has changed. */
void collector_destroy(struct collector *c); /* Stops it first. */

bool collector_is_disk_low(struct env_space space);

#endif
