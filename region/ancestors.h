/* What a clone reads of its ancestors. Each of them gives the cells that it had at one time, which
 * the clone treats as its oldest files. See docs/internals/branches.md. */
#pragma once

#include "region/catalog/table_handle.h"

struct ancestor {
    const struct varve_table *table;
    struct region *region;   /* Held. */
    int64_t until;           /* The earliest fork time between it and the clone. */
    struct region *stand_in; /* Held, if `region` is another node's and has been loaded for it. */
};

/* Fills `out` with the table's `depth` ancestors, its parent first, and holds the region of each
 * that has the row. With `is_end`, that is the region of the rows just before it. The caller holds
 * state_mu. */
void ancestors_hold_locked(const struct varve_table *t, vv_slice row, bool is_end,
                           struct ancestor *out);
void ancestors_release(struct ancestor *ancestors, size_t count);

/* In a cluster, loads the regions that other nodes have. See shared_ancestors.h. */
int ancestors_load_remote(struct ancestor *ancestors, size_t count, uint64_t epoch, vv_error *err);

/* For a read that has failed with `err`: as shared_check_ancestor, for each that was loaded. */
int ancestors_explain_failure(const struct ancestor *ancestors, size_t count, vv_error *err);

/* Whether the memstores may have some of the cells that the clone inherits. */
bool ancestor_is_unflushed(const struct ancestor *a);

/* The ancestor's part in a read of the clone. False if it has none. */
bool ancestor_scope(const struct ancestor *a, const struct iter_scope *of_clone,
                    struct iter_scope *out);
