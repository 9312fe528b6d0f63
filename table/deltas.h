/* The collector's work on deltas: blobs that only history refers to become deltas, and a delta that
 * the present or a clone refers to again becomes whole. A blob keeps its name, so no cell changes.
 */
#pragma once

#include "base/env/object.h"

/* What the last rounds have seen. Zeroed, the next round looks at everything. */
struct delta_progress {
    int64_t checked_through; /* Commits up to here refer to no delta from the present. */
    int64_t checked_clones;  /* Nor do the clones that were made up to here show one. */
    int64_t encoded_through; /* Commits up to here have had their chance of a delta. */
    bool has_recent;         /* Except that some blobs had only just died. */
};

struct delta_round {
    struct varve *view;  /* Has every region and lists every pack. It has just been flushed. */
    struct varve *store; /* Rewrites the packs. It is the same as `view`, but in a cluster. */
    bool is_thorough;    /* Otherwise it does only what gains much for its cost. */
    struct delta_progress *progress;
    bool (*is_cancelled)(void *context);
    void *context;
};

/* The caller has the collector's lock. It passes over damage, and packs that there is no room to
 * rewrite. */
int deltas_update(const struct delta_round *round, vv_error *err);
