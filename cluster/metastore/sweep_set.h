/* The blobs that the master's last sweep has taken, or is about to. No node refers to one again.
 * The list is replaced only once its packs have been rewritten without them. */
#ifndef VARVE_CLUSTER_METASTORE_SWEEP_SET_H
#define VARVE_CLUSTER_METASTORE_SWEEP_SET_H

#include "cluster/metastore/metastore.h"
#include "region/blob/mark_bitmap.h"

/* Fills an empty mark bitmap, marked as claims.h says. `is_done` may be NULL. */
int sweep_set_load(struct pool *pool, struct mark_bitmap *out, bool *is_done, vv_error *err);

/* A new list needs the catalog lock. */
int sweep_set_store(struct writer_id *writer, const struct mark_bitmap *c, bool is_done,
                    vv_error *err);

#endif
