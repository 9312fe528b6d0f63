/* The master: recovers dead nodes, gives out, balances and merges regions, and runs changes of
 * schema and collection. No read or write passes through it, and it keeps nothing that the next one
 * needs. */
#ifndef VARVE_CLUSTER_MASTER_MASTER_H
#define VARVE_CLUSTER_MASTER_MASTER_H

#include "cluster/metastore/cluster_handle.h"
#include "cluster/zookeeper/lease.h"

struct master;

/* For the holder of LOCK_MASTER. Borrows the cluster handle and the lease, which is good for no
 * other term. `listen` is as for tcp_listen. -EBUSY while a command has the store to itself. */
int master_open(struct cluster_handle *cluster, struct lease *lease, const char *listen,
                const struct varve_options *options, struct master **out, vv_error *err);

const struct endpoint *master_endpoint(const struct master *m);

/* Fails, and says why, once its term is over. */
int master_check(struct master *m, vv_error *err);

void master_close(struct master *m); /* Gives up what it is doing. */

#endif
