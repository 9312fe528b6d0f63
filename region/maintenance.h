/* The work that keeps a set's files and regions in shape. workers.c decides when it runs. */
#ifndef VARVE_REGION_MAINTENANCE_H
#define VARVE_REGION_MAINTENANCE_H

#include "region/catalog/region_info.h"
#include "region/catalog/table_handle.h"
#include "region/region_set.h"

/* Rewrites cells of a family in a region, keeping the history that the stored rules ask for and
 * nothing that is erased. The caller sets only the job's input, exact_through and cancel, and its
 * origin's is_history and through. */
int table_rewrite(const struct varve_table *t, const struct region *r, uint32_t family,
                  struct rewrite job, struct iter *source, struct rewritten *out, vv_error *err);

/* ---- Flushes ---- */

/* Writes the region's part of one memstore, whose last commit is `through`, as its newest run. */
int flush_memstore(const struct varve_table *t, const struct region *r, uint32_t family,
                   const struct memstore *cells, int64_t through, struct family_change *out,
                   vv_error *err);

/* ---- Compactions ---- */

/* Does the compaction that is needed most, and returns whether there was one. Logs a failure. */
bool compact_next(struct region_set *set);

/* Whether some store has so many live runs that flushing should wait for compaction. */
bool compact_is_behind(struct region_set *set);

/* The caller of the rest holds compact_mu, and took `r` since it has. */

/* Leaves a family, in the region that has the row, one live file at most. */
int compact_live_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* And one history file at most, with nothing that no readable time sees. */
int compact_family_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* Rewrites some of a region's runs, each by itself. */
typedef bool run_filter(const void *context, const struct region *r, const struct run *run);
int compact_runs_locked(struct varve_table *t, struct region *r, run_filter *is_due,
                        const void *context, vv_error *err);

/* Rewrites the files that have rows outside the region which has this row. */
int compact_parent_files_locked(struct varve_table *t, vv_slice row, vv_error *err);

/* Merges all of the store's history runs, and leaves its live ones alone. */
int compact_history_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* ---- Splits ---- */

/* Tries to split one region that has outgrown its table's limit, and returns whether there was one.
 * Logs a failure. */
bool split_next_oversized(struct region_set *set);

/* The caller holds compact_mu. */
uint64_t split_size_limit(const struct varve_table *t);

/* ---- Merges ---- */

/* Tries to merge one pair, and returns whether there was one. Logs a failure. */
bool merge_next_undersized(struct region_set *set);

/* Visits the neighbours that are small enough, by their ids. A non-zero result ends it. */
typedef int pair_visitor(void *context, uint64_t low, uint64_t high);
int merge_visit_candidates(struct region_set *set, pair_visitor *visit, void *context);

#endif
