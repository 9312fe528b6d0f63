/* The marks of a mark-and-sweep: one for each blob of some packs. To bound memory, a store's packs
 * are taken a part at a time. */
#pragma once

#include "region/blob/packs.h"

typedef uint16_t blob_mark; /* Starts at 0. What it means is up to the caller. */

struct marked_pack {
    uint64_t id;
    uint32_t count; /* The records that it had when the mark bitmap began. */
    blob_mark *marks;
};

struct mark_bitmap {
    VEC(struct marked_pack) packs; /* By id. */
};

void mark_bitmap_free(struct mark_bitmap *bitmap); /* Leaves it empty. */

/* NULL for a blob that is not in this mark bitmap. */
blob_mark *mark_bitmap_find(const struct mark_bitmap *bitmap, const struct varve_blob *blob);

/* Calls `work` on each part in turn, until one fails. Leaves out packs that cannot be read. */
typedef int mark_worker(void *context, struct mark_bitmap *bitmap, vv_error *err);
int mark_bitmap_build(struct packs *packs, mark_worker *work, void *context, vv_error *err);

/* Adds each record's stored size to bytes[its mark]. Marks above `highest` count as that. */
int mark_bitmap_sum_sizes(struct packs *packs, const struct marked_pack *p, uint64_t *bytes,
                          blob_mark highest, vv_error *err);
