/* Buffers the change index's entries until the master writes them to `varve.changes`. An entry is a
 * second in which something was committed. A node cannot write that row with its commit, since
 * another node may own it, so it posts the second in the metastore. */
#pragma once

#include "cluster/metastore/metastore.h"
#include "region/cell/readable_times.h"

/* A second is given as the time at which it starts. */
int change_index_post(struct writer_id *writer, const time_list *seconds, vv_error *err);
int change_index_list(struct pool *pool, time_list *out,
                      vv_error *err); /* Appends them, in order. */
int change_index_remove(struct writer_id *writer, const time_list *seconds, vv_error *err);
