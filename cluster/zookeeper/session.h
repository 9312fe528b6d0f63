/* A session with ZooKeeper, about the nodes of one store. Each is named from the store's own node,
 * which is "". Only holders of the cluster key can read or change them. A call is tried again while
 * the connection is lost, for as long as the session could last; once that has ended, all give
 * -ENOLCK. Any thread may call anything. */
#ifndef VARVE_CLUSTER_ZOOKEEPER_SESSION_H
#define VARVE_CLUSTER_ZOOKEEPER_SESSION_H

#include "base/address.h"
#include "base/env/object.h"
#include "cluster/cluster_key.h"

struct keeper;

int keeper_open(const struct address *address, const struct cluster_key *key, uint32_t timeout_ms,
                struct keeper **out, vv_error *err);
void keeper_close(struct keeper *k); /* Ends the session. Accepts NULL. */

uint32_t keeper_timeout_ms(const struct keeper *k); /* ZooKeeper has the last word on it. */

/* False is no promise: after a pause, the client may not have heard yet. */
bool keeper_has_expired(const struct keeper *k);

enum keeper_life {
    KEEPER_LASTING,
    KEEPER_WITH_SESSION,
};

/* -EEXIST if it is there, unless this session made it to last no longer. */
int keeper_create(struct keeper *k, const char *node, const char *text, enum keeper_life life,
                  vv_error *err);

struct keeper_node {
    char text[512];
    int32_t version;
    bool is_ours; /* It goes with this session. */
};

/* -ENOENT if it is missing. It may be behind, though never behind this session's last change. */
int keeper_get(struct keeper *k, const char *node, struct keeper_node *out, vv_error *err);

/* Changes its version, and so learns ZooKeeper's time for cluster/time_vote.h. */
int keeper_touch(struct keeper *k, const char *node, vv_error *err);

/* Replaces its text if it still has that version. Read it to learn whether it had. */
int keeper_set_if(struct keeper *k, const char *node, int32_t version, const char *text,
                  vv_error *err);

/* Deletes it if it is this session's. */
int keeper_release(struct keeper *k, const char *node, vv_error *err);

/* Fills an empty list, in order, with the children that are named by an id. */
int keeper_list(struct keeper *k, const char *node, object_ids *out, vv_error *err);

#endif
