/* An embedded store that is opened on a cluster's files, which other processes share: a node's
 * store, a client's mirror, or the store of a dead node that is being recovered. */
#pragma once

#include "cluster/metastore/cluster_handle.h"
#include "cluster/zookeeper/lease.h"
#include "region/shared.h"
#include "table/db.h"
#include "table/embedded.h"

/* Embed it in its owner. It is the context of every hook in `sharing`. */
struct shared_store {
    struct writer_id *writer;
    struct sharing sharing;
    struct env *env;
    struct varve *db;
};

/* The store will have the regions and the log of `node`, which may be 0 for none. Borrows the
 * writer. Further hooks may be set before it is opened. */
int shared_store_init(struct shared_store *shared, struct writer_id *writer, uint64_t node,
                      vv_error *err);

/* It fills in how.sharing. */
int shared_store_open(struct shared_store *shared, const struct varve_options *options,
                      struct embedding how, vv_error *err);

void shared_store_close(
    struct shared_store *shared); /* Stores nothing. Accepts one that is zeroed. */

/* Fails, and says why, once the lease has ended, the writer is fenced or the store has stopped. */
int shared_store_check(const struct shared_store *shared, struct lease *lease, vv_error *err);

/* -EPROTO if a peer has named a table that does not exist. */
int shared_store_find_table(const struct shared_store *shared, uint32_t id,
                            struct varve_table **out, vv_error *err);
