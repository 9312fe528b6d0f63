/* The blobs that the master's last sweep has taken, or is about to. No member refers to one again.
 * The list is replaced only once its packs have been rewritten without them. */
#ifndef VARVE_CLUSTER_METASTORE_SWEEP_SET_H
#define VARVE_CLUSTER_METASTORE_SWEEP_SET_H

#include "cluster/metastore/metastore.h"
#include "region/blob/mark_bitmap.h"

/* Fills an empty census, marked as claims.h says. `is_done` may be NULL. */
int condemned_load(struct pool *pool, struct census *out, bool *is_done, vv_error *err);

/* A new list needs the pen. */
int condemned_store(struct author *author, const struct census *c, bool is_done, vv_error *err);

#endif
