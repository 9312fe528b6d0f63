/* An embedded store that shares a cluster's files: a member's, a client's, or that of a dead member
 * which is being recovered. */
#ifndef VARVE_CLUSTER_REGIONSERVER_SHARED_STORE_H
#define VARVE_CLUSTER_REGIONSERVER_SHARED_STORE_H

#include "cluster/metastore/cluster_handle.h"
#include "cluster/zookeeper/lease.h"
#include "region/shared.h"
#include "table/db.h"
#include "table/embedded.h"

/* Embed it. It is the context of every hook. */
struct node {
    struct author *author;
    struct sharing sharing;
    struct env *env;
    struct varve *db;
};

/* With the regions and the log of `member`, which may be 0 for none. Borrows the author. Further
 * hooks may be set before it is opened. */
int node_init(struct node *node, struct author *author, uint64_t member, vv_error *err);

/* `how` needs no sharing. */
int node_open(struct node *node, const struct varve_options *options, struct embedding how,
              vv_error *err);

void node_close(struct node *node); /* Stores nothing. Accepts one that is zeroed. */

/* Fails, and says why, once the lease has ended, the author is fenced or the store has stopped. */
int node_check(const struct node *node, struct lease *lease, vv_error *err);

/* -EPROTO if a peer has named a table that there is not. */
int node_find_table(const struct node *node, uint32_t id, struct varve_table **out, vv_error *err);

#endif
