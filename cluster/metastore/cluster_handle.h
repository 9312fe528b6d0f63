/* What a process needs to reach a cluster's store: the pool that ZooKeeper names for it, and the
 * key that admits to ZooKeeper and to the nodes. Any thread may use it. */
#pragma once

#include "base/address.h"
#include "cluster/cluster_key.h"
#include "cluster/metastore/metastore.h"
#include "rpc/tls_channel.h"

struct cluster_handle {
    struct address address;
    struct cluster_key key;
    struct tls *tls;
    struct pool *pool;
    const struct cipher_key *data_key; /* Borrowed. If set, it stands for the store's secret. */
};

/* -ENOENT if ZooKeeper knows no such store. `given` may be NULL, here and below. */
int cluster_handle_open(const char *address, const struct credentials *given,
                        struct cluster_handle **out, vv_error *err);

/* Makes whichever of the key's file, the znodes and the metastore are missing, but not the store's
 * own files. A name whose store was never made may move to another pool. With `reattaches`, the
 * pool must have a store that ZooKeeper has lost; without it, such a store is -EEXIST. */
int cluster_handle_create(const char *address, const struct credentials *given, const char *pool,
                          bool reattaches, vv_error *err);

/* For a long-running process: keeps reads on the local disk, as VARVE_CACHE_DIR and
 * VARVE_DISK_CACHE say. Call it before another thread uses the handle. */
int cluster_handle_cache_on_disk(struct cluster_handle *cluster, vv_error *err);

void cluster_handle_close(struct cluster_handle *cluster); /* Accepts NULL. */
