/* Works out, from what is left of a sorted file's index, what a stretch of damage has cost. */
#pragma once

#include "region/catalog/loss_records.h"
#include "region/sstable/sorted_file.h"

struct gap {
    uint64_t from_offset;
    uint64_t to_offset;   /* Excluded. */
    struct cell after;    /* The last cell that could be read before it. */
    struct position next; /* Of the first cell after it. Its row is empty if there is none. */
};

/* The loss of whatever a file had between two rows. */
struct loss loss_in_file(const struct sorted_summary *file, vv_slice first_row, vv_slice last_row);

/* Returns 1 and the loss, which borrows from the gap and from `blocks`; or 0 if the gap held no
 * cells. `o` is NULL if the file does not open. */
int gap_describe(struct object *o, const struct sorted_summary *file, const struct gap *gap,
                 struct buf *blocks, struct loss *out, vv_error *err);
