/* The object that makes a directory a store, and from which all else is found. */
#pragma once

#include "base/env/clock.h"
#include "base/features.h"

struct root {
    int64_t created;
    uint64_t catalog; /* Its region's id. 0 while the store is still being made. */
    int64_t flushed;  /* Every commit up to this time is in sorted files. */
    int64_t copied;   /* Of a replica: the last commit that came from its original. Else 0. */
    struct clock_state clock;
    struct features features;
};

/* Returns 1 and the root, or 0 if the env is empty. -ENOTEMPTY if it holds something else, and
 * -EPROTONOSUPPORT if this varve must not read the store. A writer asks features_allow as well. */
int root_load(struct env *env, struct root *out, vv_error *err);
int root_save(struct env *env, const struct root *root, vv_error *err);

/* Gives the stored root the flag, if it lacks it. Nothing else may be replacing the root. */
int root_add_feature(struct env *env, enum feature feature, vv_error *err);

/* Stores the losses, and before them the root with any feature flag that they need. */
struct loss_records;
int root_save_losses(struct env *env, struct root *root, struct loss_records *losses,
                     vv_error *err);
