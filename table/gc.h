/* The garbage collector. It applies retention, finishes erasures, and gives the space back.
 *
 * gc.c decides what is done, in which order and when. The steps themselves come from a gc_ops:
 * collector.c has those of a local store, and cluster/master/collect.c those of a cluster, where
 * the nodes do the rewriting. */
#pragma once

#include "table/deltas.h"
#include "table/size_limit.h"
#include "table/sweep.h"

/* How often an idle collector looks at the disk and at the policy's max. */
#define GC_WATCH_NS (10 * VV_NS_PER_S)

/* Each gets the collector's context, and all but `lock` are called with that lock held. A step that
 * meets damage or a full disk does what it can elsewhere before it returns -EBADMSG or -ENOSPC. */
struct gc_ops {
    int (*lock)(void *context, vv_error *err);
    void (*unlock)(void *context);

    int (*measure)(void *context, uint64_t *stored_bytes, vv_error *err);
    /* Flushes, so that the log is not taken for history, and calls size_limit_plan. */
    int (*plan)(void *context, struct size_plan *out, vv_error *err);
    /* Stores the rules that gc_plan_thinning gives. Returns whether any time was removed. */
    int (*thin)(void *context, struct time_window evicted, vv_error *err);
    /* Rewrites the sorted files that have cells which no readable time sees. */
    int (*reclaim)(void *context, bool is_thorough, vv_error *err);
    /* Frees the blobs that no cell refers to. */
    int (*sweep)(void *context, enum sweep_effort effort, vv_error *err);
    /* Prunes the changed seconds, and removes the files that the other steps have replaced. */
    int (*clean_up)(void *context, vv_error *err);

    /* The steps of an erasure, as in region/retention/erase.h. `erase_cells` also reclaims
     * thoroughly, and puts any damage that this passes over in *damage instead of failing. */
    int (*has_erasure)(void *context, vv_error *err);
    int (*begin_erasure)(void *context, const struct varve_erasure *targets, size_t count,
                         vv_error *err);
    int (*erase_cells)(void *context, vv_error *damage, vv_error *err);
    int (*end_erasure)(void *context, vv_error *err);

    /* Flushes, fills in the round's stores and how it is cancelled, and calls deltas_update. */
    int (*update_deltas)(void *context, struct delta_round round, vv_error *err);
};

struct gc {
    const struct gc_ops *ops;
    void *context;
    struct varve *db;             /* An embedded store that has the policies and the last commit. */
    bool is_limit_unmet;          /* By the last collection. Under the lock. */
    struct delta_progress deltas; /* Likewise. */
    _Atomic bool is_requested;    /* Any thread may set it, to have the next round collect. */

    /* The rest belongs to the thread that calls gc_run_if_due. Times are on thread_now_ns. */
    int64_t last_round_ns; /* Before the first round, when the wait for it began. */
    bool has_had_round;
    bool has_garbage; /* Thinning or a failure has left some since the last collection. */
    struct {
        int64_t start_ns;
        int64_t work_ns;
        int64_t rest_ns; /* No other collection starts for this long after it. */
        int64_t last_commit;
        uint64_t max_bytes;
    } last_collection;
};

void gc_init(struct gc *gc, const struct gc_ops *ops, void *context, struct varve *db);

/* As varve_gc and varve_erase. The targets have passed gc_check_erasure. Any thread may call
 * these. */
int gc_collect(struct gc *gc, uint64_t *freed_bytes, vv_error *err);
int gc_erase(struct gc *gc, const struct varve_erasure *targets, size_t count, vv_error *err);
int gc_check_erasure(const struct varve *db, const struct varve_erasure *target, vv_error *err);

/* How often the store's policies ask for a round in the background. */
int64_t gc_period_ns(struct varve *db);
/* Does such a round if the last was that long ago, or `longest_wait_ns` ago, and returns whether it
 * did. A round thins. It also collects, where that gains much, if there may be garbage and the last
 * collection has had its rest. */
int gc_run_if_due(struct gc *gc, int64_t longest_wait_ns, vv_error *err);

/* ---- For the steps of a gc_ops ---- */

/* What the set's rules would be after thinning now, keeping the times of `db`'s snapshots. */
int gc_plan_thinning(struct varve *db, struct region_set *set, struct time_window evicted,
                     struct rules **out, vv_error *err);
