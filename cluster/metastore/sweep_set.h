/* The sweep set: the blobs that the master's last sweep has removed, or is about to remove. No node
 * deduplicates against them. It is replaced only once its packs have been rewritten without them.
 */
#pragma once

#include "cluster/metastore/metastore.h"
#include "region/blob/mark_bitmap.h"

/* Fills an empty mark bitmap, marked as blob_pins.h says. `is_done` may be NULL. */
int sweep_set_load(struct pool *pool, struct mark_bitmap *out, bool *is_done, vv_error *err);

/* A new set needs the catalog lock. */
int sweep_set_store(struct writer_id *writer, const struct mark_bitmap *c, bool is_done,
                    vv_error *err);
