/* The change index, "varve.changes", has a row for each second in which a table with history
 * changed. Retention and the list of moments use it to skip the times when nothing happened. The
 * rows are not logged, since replaying the batches makes them again. */
#pragma once

#include "base/endian.h"
#include "region/catalog/table_handle.h"
#include "region/cell/mutation.h"
#include "region/cell/readable_times.h"

#define CHANGES_TABLE "varve.changes"

/* The row of the second that a time lies in, and back to that second's start. */
static inline vv_slice changes_row_of(int64_t time, uint8_t row[static sizeof(uint64_t)]) {
    store_u64(row, (uint64_t)(time / VV_NS_PER_S));
    return slice_of(row, sizeof(uint64_t));
}

int changes_second_of(vv_slice row, int64_t *second, vv_error *err);

int changes_open(struct region_set *set, vv_error *err);

/* Returns whether a commit is the first change of its second, and then the put that says so, which
 * borrows `row`. The caller holds commit_mu. */
bool changes_note(struct region_set *set, int64_t time, uint8_t row[static sizeof(uint64_t)],
                  struct mutation *put);

/* Visits the starts of the changed seconds that end after `from`. A non-zero result ends the visit
 * and is returned. */
typedef int second_visitor(void *context, int64_t second, vv_error *err);
int changes_visit(struct region_set *set, int64_t from, second_visitor *visit, void *context,
                  vv_error *err);

/* Returns 1 and the start of the first changed second that ends after `time`, or 0. */
int changes_first_from(struct region_set *set, int64_t time, int64_t *second, vv_error *err);

/* A second is needless if no readable time lies between it and the next changed one. The first
 * function visits those, and the second deletes their rows. The last second of each hour stays for
 * good, so that no thinning leaves a gap which a replica's update would take for a fork. */
int changes_visit_needless(struct region_set *set, second_visitor *visit, void *context,
                           vv_error *err);
int changes_prune(struct region_set *set, vv_error *err);

/* Adds rows for seconds that a cluster's nodes have published. */
int changes_add(struct region_set *set, const time_list *seconds, vv_error *err);
