/* Thinning: works out which past times the retention policies want to stay readable. */
#pragma once

#include "region/catalog/retention_rules.h"
#include "region/region_set.h"

/* A policy's max never evicts this much of the latest history, or its `all` if that is shorter; nor
 * anything that is locked. */
#define THINNING_PROTECTED_NS VV_NS_PER_DAY

/* The times strictly between two others. Zeroed, it has none. */
struct time_window {
    int64_t after;
    int64_t before;
};

struct thinning {
    const struct varve_retention *policy; /* In place of the store's. May be NULL. */
    /* Given up to meet a max. Only named and protected times stay readable in it. */
    struct time_window evicted;
    const time_list *named; /* The times of snapshots, in order. */
    bool omits_forks;       /* As if there were no clones. */
};

/* What the rules would be after thinning now, but for pins. Changes nothing. */
int thinning_plan(struct region_set *set, const struct thinning *how, struct rules **out,
                  vv_error *err);
