/* Brings a store whose clock is ahead back to the system's, by writing its sorted files, manifests,
 * catalog and rules anew with true times. One replacement of the root commits that. */
#pragma once

#include "region/region_set.h"
#include "region/repair/time_map.h"

struct rewind_outcome {
    int64_t removed_ns; /* 0 if the clock was not ahead, and nothing has changed. */
    int64_t from;       /* No time before this one has moved. */
    /* Cells that a jump expired, and that stay so because they may have been deleted since. */
    uint64_t left_expired;
};

/* `set` is the store in `env`, open read-only and with nothing in its log. Whatever the outcome,
 * close it and open the store for writing: that finishes the work, or removes what is left of
 * it. */
int rewind_store(struct region_set *set, struct env *env, struct rewind_outcome *out,
                 vv_error *err);
