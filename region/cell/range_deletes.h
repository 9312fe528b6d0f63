/* The range tombstones of one row, and which of them cover the column at hand. Start it zeroed. */
#pragma once

#include "base/vec.h"
#include "region/cell/cell.h"

/* Commit times, latest first. */
typedef VEC(int64_t) delete_times;

/* The earliest time after `born`, or CELL_ALIVE. */
int64_t delete_times_first_after(const delete_times *times, int64_t born);

struct range_delete {
    size_t from_at; /* In `keys`, where the end follows it. */
    uint32_t from_len;
    uint32_t end_len;
    int64_t born;
};

struct range_deletes {
    struct buf keys;
    VEC(struct range_delete) all; /* By their first qualifier. */
    size_t begun;                 /* How many of them start at or before the column. */
    VEC(struct range_delete) covering;
    vv_slice nearest_end; /* Among `covering`; empty if all are open. */
    delete_times times;   /* Of `covering`. */
};

void range_deletes_clear(struct range_deletes *r);
void range_deletes_free(struct range_deletes *r);

/* Add the row's tombstones in the order of cells. Sets *superseded to when a newer one made this
 * one needless, or to CELL_ALIVE. */
int range_deletes_add(struct range_deletes *r, const struct cell *tombstone, int64_t *superseded,
                      vv_error *err);

/* Then call this for the row's columns, in order. r->times then has the times at which ranges
 * deleted that column. */
int range_deletes_move_to(struct range_deletes *r, vv_slice qualifier, vv_error *err);

/* Whether none covers the column at hand, or any after it. */
static inline bool range_deletes_are_passed(const struct range_deletes *r) {
    return r->begun == r->all.len && r->covering.len == 0;
}
