/* A node that has regions: a region server, or the mount that writes. It answers calls from the
 * moment it has joined. Once it has lost its lease or been fenced it never serves again, and the
 * master recovers its log. The process may then join again, as a new node. */
#pragma once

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

/* Borrows the cluster handle and the lease, which no other node can use afterwards. -EBUSY while a
 * command has exclusive access to the store. */
int node_join(struct cluster_handle *cluster, struct lease *lease,
              const struct node_options *options, struct node **out, vv_error *err);

struct varve *node_store(const struct node *n);
const struct endpoint *node_endpoint(const struct node *n);

/* Fails, and says why, once the node can no longer serve. */
int node_check(struct node *n, vv_error *err);
int node_check_context(void *node, vv_error *err); /* The same, as a callback. */

/* Hands the node's regions to a region server, if there is one, and frees the node. If that fails,
 * all that was synced is still in its log, for the master to recover. */
int node_leave(struct node *n, vv_error *err);
