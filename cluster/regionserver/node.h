/* A process's life as a node that has regions: a region server, or the mount that writes. It
 * answers calls from when it has joined. Once it is lost it never serves again, and the master
 * recovers its log; the process may join anew, as another node. */
#ifndef VARVE_CLUSTER_REGIONSERVER_NODE_H
#define VARVE_CLUSTER_REGIONSERVER_NODE_H

#include "cluster/metastore/membership.h"
#include "cluster/regionserver/shared_store.h"
#include "cluster/zookeeper/lease.h"

struct node;

struct node_options {
    enum role role;
    const char *listen; /* As for tcp_listen. */
    struct varve_options store;
    const struct cipher_key *key; /* In place of the store's secret. May be NULL. */
};

/* Borrows the cluster handle and the lease, which is good for no other node afterwards. -EBUSY
 * while a command has the store to itself. */
int node_join(struct cluster_handle *cluster, struct lease *lease,
              const struct node_options *options, struct node **out, vv_error *err);

struct varve *node_store(const struct node *n);
const struct endpoint *node_endpoint(const struct node *n);

/* Fails, and says why, once it is lost. */
int node_check(struct node *n, vv_error *err);
int node_check_context(void *node, vv_error *err); /* The same, as a callback. */

/* Gives its regions to a region server, if there is one, and frees it. After a failure, or if it is
 * lost, all that was synced is still in its log. */
int node_leave(struct node *n, vv_error *err);

#endif
