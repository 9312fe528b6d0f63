/* Lets a node read the regions of a clone's ancestors that other nodes own. Making a clone flushes
 * every node, and retention keeps its fork time. So each later manifest of such a region lists all
 * that the clone inherits, and the node reads those files without asking their owner.
 *
 * The node caches the manifests. Whatever may outdate them begins a new epoch, and a scan uses only
 * those of the epoch in which it began. These fail with -EREMOTE if the node has fallen behind. It
 * then refreshes, and its client tries again. */
#pragma once

#include "region/catalog/table_handle.h"

/* Under state_mu. Start it zeroed. */
struct manifest_cache {
    uint64_t epoch;
    region_list regions; /* In order of id. They are remote, but have their files. */
};

void manifest_cache_free(struct manifest_cache *cache);

/* Holds a region like the stand-in, but with its files. Call it without state_mu; commit_mu may be
 * held. */
int shared_load_ancestor(const struct varve_table *ancestor, const struct region *stand_in,
                         uint64_t epoch, struct region **out, vv_error *err);

/* For a read that has failed with `err` while it used such a region. If the owner has replaced a
 * file meanwhile, the failure becomes -EREMOTE. */
void shared_check_ancestor(struct region_set *set, const struct region *region, vv_error *err);

/* Begins a new epoch. */
void shared_forget_ancestors(struct region_set *set);
