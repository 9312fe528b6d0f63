/* The work that keeps a set's files and regions in shape. workers.c decides when it runs. */
#pragma once

#include "region/catalog/region_info.h"
#include "region/catalog/table_handle.h"
#include "region/region_set.h"

/* Rewrites cells of a family in a region. It keeps the history that the stored rules ask for, and
 * drops what is erased. Of the job, the caller sets only `input`, `exact_through`, `discards`,
 * `cancel`, `origin.is_history` and `origin.through`. */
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

/* Whether some family store has so many live runs that flushing should wait for compaction. */
bool compact_is_behind(struct region_set *set);

/* For the _locked functions the caller holds compact_mu, and has looked up any `r` since taking
 * it. */

/* A major compaction: merges all live files of a family, in the region that has the row. */
int compact_live_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* The same, and then merges its history files, dropping every cell that no readable time sees. */
int compact_family_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* The same, and applies the discards on the way. */
int compact_discarding_locked(struct varve_table *t, vv_slice row, uint32_t family,
                              const struct discards *discards, vv_error *err);

/* Rewrites some of a region's runs, each by itself. */
typedef bool run_filter(const void *context, const struct region *r, const struct run *run);
int compact_runs_locked(struct varve_table *t, struct region *r, run_filter *is_due,
                        const void *context, vv_error *err);

/* Rewrites the files that the region with this row has inherited from a split, and that still have
 * rows of other regions. */
int compact_parent_files_locked(struct varve_table *t, vv_slice row, vv_error *err);

/* Merges all of a family's history files, and leaves its live ones alone. */
int compact_history_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err);

/* ---- Splits ---- */

/* Tries to split one region that has outgrown its table's limit, and returns whether there was one.
 * Logs a failure. */
bool split_next_oversized(struct region_set *set);

/* The size above which a region of this table splits. The caller holds compact_mu. */
uint64_t split_size_limit(const struct varve_table *t);

/* ---- Merges ---- */

/* Tries to merge one pair, and returns whether there was one. Logs a failure. */
bool merge_next_undersized(struct region_set *set);

/* Visits the pairs of neighbours that are small enough to merge, by their ids. A non-zero result
 * ends the visit. */
typedef int pair_visitor(void *context, uint64_t low, uint64_t high);
int merge_visit_candidates(struct region_set *set, pair_visitor *visit, void *context);
