/* A session with ZooKeeper, about the znodes of one store. Each is named from the store's own
 * znode, which is "". Only holders of the cluster key can read or change them. A call is tried
 * again while the connection is lost, for as long as the session could last; once that has ended,
 * all give -ENOLCK. Any thread may call anything. */
#ifndef VARVE_CLUSTER_ZOOKEEPER_SESSION_H
#define VARVE_CLUSTER_ZOOKEEPER_SESSION_H

#include "base/address.h"
#include "base/env/object.h"
#include "cluster/cluster_key.h"

struct zk_session;

int zk_open(const struct address *address, const struct cluster_key *key, uint32_t timeout_ms,
            struct zk_session **out, vv_error *err);
void zk_close(struct zk_session *k); /* Ends the session. Accepts NULL. */

uint32_t zk_timeout_ms(const struct zk_session *k); /* ZooKeeper has the last word on it. */

/* False is no promise: after a pause, the client may not have heard yet. */
bool zk_has_expired(const struct zk_session *k);

enum zk_life {
    ZK_PERSISTENT,
    ZK_EPHEMERAL,
};

/* -EEXIST if it is there, unless this session made it to last no longer. */
int zk_create(struct zk_session *k, const char *znode, const char *text, enum zk_life life,
              vv_error *err);

struct zk_znode {
    char text[512];
    int32_t version;
    bool is_ours; /* It goes with this session. */
};

/* -ENOENT if it is missing. It may be behind, though never behind this session's last change. */
int zk_get(struct zk_session *k, const char *znode, struct zk_znode *out, vv_error *err);

/* Changes its version, and so learns ZooKeeper's time for cluster/time_vote.h. */
int zk_touch(struct zk_session *k, const char *znode, vv_error *err);

/* Replaces its text if it still has that version. Read it to learn whether it had. */
int zk_set_if(struct zk_session *k, const char *znode, int32_t version, const char *text,
              vv_error *err);

/* Deletes it if it is this session's. */
int zk_release(struct zk_session *k, const char *znode, vv_error *err);

/* Fills an empty list, in order, with the children that are named by an id. */
int zk_list(struct zk_session *k, const char *znode, object_ids *out, vv_error *err);

#endif
