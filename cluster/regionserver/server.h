/* A process's life as a member that has regions: a region server, or the mount that writes. It
 * answers calls from when it has joined. Once it is lost it never serves again, and the master
 * recovers its log; the process may join anew, as another member. */
#ifndef VARVE_CLUSTER_REGIONSERVER_SERVER_H
#define VARVE_CLUSTER_REGIONSERVER_SERVER_H

#include "cluster/metastore/membership.h"
#include "cluster/regionserver/shared_store.h"
#include "cluster/zookeeper/lease.h"

struct member;

struct member_options {
    enum role role;
    const char *listen; /* As for tcp_listen. */
    struct varve_options store;
    const struct cipher_key *key; /* In place of the store's secret. May be NULL. */
};

/* Borrows the site and the lease, which is good for no other member afterwards. -EBUSY while a
 * command has the store to itself. */
int member_join(struct site *site, struct lease *lease, const struct member_options *options,
                struct member **out, vv_error *err);

struct varve *member_store(const struct member *m);
const struct endpoint *member_endpoint(const struct member *m);

/* Fails, and says why, once it is lost. */
int member_check(struct member *m, vv_error *err);
int member_check_context(void *member, vv_error *err); /* The same, as a callback. */

/* Gives its regions to a region server, if there is one, and frees it. After a failure, or if it is
 * lost, all that was synced is still in its log. */
int member_leave(struct member *m, vv_error *err);

#endif
