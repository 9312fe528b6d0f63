/* The input of a compaction that reaches a clone's oldest run. Older cells remain even so, in its
 * ancestors. Reading those too gives the exact deaths of the clone's puts, and tells which
 * tombstones it still needs: one for each inherited cell that has ended since the fork. */
#pragma once

#include "region/catalog/table_handle.h"

/* All of it is borrowed for as long as the iterator lives. */
struct clone_compaction {
    const struct varve_table *table;
    uint32_t family;
    const struct run *runs;
    size_t run_count;
    const struct iter_scope *scope;
    int64_t through; /* The result's. A cell that dies later counts as alive. */
};

/* Yields the runs' puts, each with its death, and only the tombstones that are needed. It must
 * start with a seek to a row, and takes no other. A step fails with -EREMOTE if an ancestor's cells
 * are not in files at hand, or an erasure has begun meanwhile. NULL if there is no memory. */
struct iter *clone_compaction_iter(const struct clone_compaction *input);
