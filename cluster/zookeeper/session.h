/* All that varve asks of ZooKeeper: a session, and the znodes of one store. session.c implements
 * it, and the tests link an in-memory form in its place. Znodes are named relative to the store's
 * own, which is "". Only holders of the cluster key can read or change them. A call is tried again
 * while the connection is lost, for as long as the session could last; once that has ended, all
 * give -ENOLCK. Any thread may call anything. */
#pragma once

#include "base/address.h"
#include "base/env/object.h"
#include "cluster/cluster_key.h"

struct zk_session;

int zk_open(const struct address *address, const struct cluster_key *key, uint32_t timeout_ms,
            struct zk_session **out, vv_error *err);
void zk_close(struct zk_session *k); /* Ends the session. Accepts NULL. */

uint32_t zk_timeout_ms(const struct zk_session *k); /* ZooKeeper may have changed it. */

/* False is no promise: after a pause, the client may not have heard yet. */
bool zk_has_expired(const struct zk_session *k);

enum zk_life {
    ZK_PERSISTENT,
    ZK_EPHEMERAL,
};

/* -EEXIST if it is there, unless it is an ephemeral znode of this session. */
int zk_create(struct zk_session *k, const char *znode, const char *text, enum zk_life life,
              vv_error *err);

struct zk_znode {
    char text[512];
    int32_t version;
    bool is_ours; /* It is ephemeral, and ends with this session. */
};

/* -ENOENT if it is missing. It may be out of date, but is no older than this session's last write.
 */
int zk_get(struct zk_session *k, const char *znode, struct zk_znode *out, vv_error *err);

/* Changes its version, and so learns ZooKeeper's time for cluster/time_vote.h. */
int zk_touch(struct zk_session *k, const char *znode, vv_error *err);

/* Replaces its text if it still has that version. Only reading it tells whether it had. */
int zk_set_if(struct zk_session *k, const char *znode, int32_t version, const char *text,
              vv_error *err);

/* Deletes it if it is this session's. */
int zk_release(struct zk_session *k, const char *znode, vv_error *err);

/* Fills an empty list, in order, with the children that are named by an id. */
int zk_list(struct zk_session *k, const char *znode, object_ids *out, vv_error *err);
