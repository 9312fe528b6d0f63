/* Adds up a store's cells and blobs by who alone needs them. */
#pragma once

#include "region/blob/mark_bitmap.h"
#include "region/retention/reclaim.h"

/* The numbers between these two mean what the caller likes. */
enum {
    HELD_BY_NONE = 0,
    HELD_BY_SEVERAL = UINT16_MAX,
};

/* Who needs a cell that has `a` and `b` for holders. */
static inline blob_mark holders_join(blob_mark a, blob_mark b) {
    if (a == HELD_BY_NONE || b == HELD_BY_NONE) return a | b;
    return a == b ? a : HELD_BY_SEVERAL;
}

typedef blob_mark holder_finder(void *context, const struct stored_put *put);

/* Reads every cell of an embedded store, some of them more than once. Gives the bytes on the disk
 * for each holder up to HELD_BY_SEVERAL, in an array for free(). */
int holders_measure(struct varve *db, holder_finder *find, void *context, uint64_t **out,
                    vv_error *err);
