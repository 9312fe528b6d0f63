/* The seconds in which a cluster has changed, on their way to the table of changes. A node cannot
 * put that row with its commit, as another has it; so it posts the second on the metastore. */
#ifndef VARVE_CLUSTER_METASTORE_CHANGE_INDEX_H
#define VARVE_CLUSTER_METASTORE_CHANGE_INDEX_H

#include "cluster/metastore/metastore.h"
#include "region/cell/readable_times.h"

/* Each is a second's start. */
int change_index_post(struct writer_id *writer, const time_list *seconds, vv_error *err);
int change_index_list(struct pool *pool, time_list *out,
                      vv_error *err); /* Appends them, in order. */
int change_index_remove(struct writer_id *writer, const time_list *seconds, vv_error *err);

#endif
