/* Where a cluster's store is: ZooKeeper names the pool, and the key admits to both that and the
 * servers. Any thread may use it. */
#ifndef VARVE_CLUSTER_METASTORE_CLUSTER_HANDLE_H
#define VARVE_CLUSTER_METASTORE_CLUSTER_HANDLE_H

#include "base/address.h"
#include "cluster/cluster_key.h"
#include "cluster/metastore/metastore.h"
#include "rpc/tls_channel.h"

#define SITE_MEMBERS_NODE "members"

struct site {
    struct address address;
    struct cluster_key key;
    struct tls *tls;
    struct pool *pool;
    const struct cipher_key *data_key; /* Borrowed. If set, it stands for the store's secret. */
};

/* -ENOENT if ZooKeeper knows no such store. `given` may be NULL, here and below. */
int site_open(const char *address, const struct credentials *given, struct site **out,
              vv_error *err);

enum site_making {
    SITE_NEW, /* -EEXIST if the pool has a store of that name, which ZooKeeper does not know. */
    SITE_REATTACH, /* Only for such a store. */
};

/* Makes the key's file, the nodes and the board, those that are missing. The store itself is yet to
 * be made there, or has been. A name whose store was never made may move to another pool. */
int site_make(const char *address, const struct credentials *given, const char *pool,
              enum site_making making, vv_error *err);

/* For a process that stays: keeps reads on the local disk, as VARVE_CACHE_DIR and VARVE_DISK_CACHE
 * say. Before any other thread uses the site. */
int site_cache_on_disk(struct site *site, vv_error *err);

void site_close(struct site *site); /* Accepts NULL. */

#endif
