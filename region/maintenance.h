/* Merges the sorted files of a region's store. */
#ifndef VARVE_REGION_MAINTENANCE_H
#define VARVE_REGION_MAINTENANCE_H

#include "region/catalog/region_info.h"
#include "region/region_set.h"

/* Does the compaction that is needed most, and returns whether there was one. Logs a failure. */
bool compact_next(struct region_set *set);

/* Whether some store has so many live runs that flushing should wait for compaction. */
bool compact_is_behind(struct region_set *set);

/* The caller of the rest holds compact_mu, and took `r` since it has. */

/* Leaves a family, in the region that has the row, one live file at most. */
int compact_live_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* And one history file at most, with nothing that no readable time sees. */
int compact_store_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* Rewrites some of a region's runs, each by itself. */
typedef bool run_filter(const void *context, const struct region *r, const struct run *run);
int compact_runs_locked(struct varve_table *t, struct region *r, run_filter *is_due,
                        const void *context, vv_error *err);

/* Rewrites the files that have rows outside the region which has this row. */
int compact_strays_locked(struct varve_table *t, vv_slice row, vv_error *err);

/* Merges all of the store's history runs, and leaves its live ones alone. */
int compact_history_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

#endif
