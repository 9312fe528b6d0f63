/* Decides which history to evict when a store is over its policy's max. */
#pragma once

#include "region/cell/discards.h"
#include "region/retention/thinning.h"

struct size_plan {
    uint64_t max_bytes; /* 0 if there is no limit. */
    uint64_t stored_bytes;
    bool is_out_of_reach; /* Evicting all the history that may go would not be enough. */
    struct time_window evicted;
};

/* The max of the store's policy, or 0. Takes any back end's handle. */
uint64_t size_limit_of(struct varve *db);
bool size_limit_is_exceeded(struct varve *db);

/* Changes nothing. `policy` stands in for the store's, and may be NULL. */
int size_limit_plan(struct varve *db, const struct varve_retention *policy, struct size_plan *out,
                    vv_error *err);

static inline bool size_plan_is_over(const struct size_plan *plan) {
    return plan->max_bytes > 0 && plan->stored_bytes > plan->max_bytes;
}

/* Whether to free every byte that can be, however much rewriting that takes. */
bool size_plan_is_urgent(const struct size_plan *plan);

/* Call it when the plan has been carried out. It logs that the limit cannot be met, once until it
 * is met again, which it remembers in *is_unmet. */
void size_limit_report(const struct size_plan *plan, uint64_t stored_bytes, bool *is_unmet);

/* About how many bytes would be freed if retention thinned like this now. */
int holdings_estimate(struct varve *db, const struct varve_retention *policy,
                      struct time_window evicted, uint64_t *bytes, vv_error *err);

struct planned_discard {
    uint32_t table;
    const struct discards *list;
};

/* About how many more if the discard were applied too. */
int holdings_estimate_discard(struct varve *db, const struct varve_retention *policy,
                              const struct planned_discard *discard, uint64_t *bytes,
                              vv_error *err);
