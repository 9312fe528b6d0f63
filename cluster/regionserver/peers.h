/* A pool of connections to a cluster's nodes. Any thread may call anything. */
#pragma once

#include "base/env/clock.h"
#include "cluster/metastore/cluster_handle.h"
#include "cluster/metastore/membership.h"

#define PEERS_FOREVER INT64_MAX

struct peers;

/* Borrows both. Each call carries a timestamp from the clock. NULL if there is no memory. */
struct peers *peers_new(struct cluster_handle *cluster, struct clock *clock);
void peers_free(struct peers *peers); /* Accepts NULL. */

void peers_interrupt(struct peers *peers); /* Every wait ends soon, from now on. */
bool peers_are_interrupted(const struct peers *peers);

/* One or more calls to a node, on one connection. Set the first three fields and zero the rest. It
 * waits until the deadline, on thread_now_ns, or until the node has been fenced or has left. */
struct peer_rpc {
    struct peers *peers;
    uint64_t node;
    int64_t deadline_ns;
    Wire__Answer *answer; /* The last one. It lasts until the next call, or the finish. */
    struct peer_connection *connection;
    bool is_awaited;
};

/* Fills in the call's node and timestamp. -EHOSTUNREACH if it has not reached the node whole. */
int peer_rpc_send(struct peer_rpc *t, Wire__Call *call, vv_error *err);

/* Returns the answer's status. -ECONNABORTED if none came, and the call may or may not have taken
 * effect. */
int peer_rpc_receive(struct peer_rpc *t, vv_error *err);

/* Sends, and then receives. */
int peer_rpc_call(struct peer_rpc *t, Wire__Call *call, vv_error *err);

/* The caller owns the result, which is NULL if no answer came. */
static inline Wire__Answer *peer_rpc_take_answer(struct peer_rpc *t) {
    Wire__Answer *const answer = t->answer;
    t->answer = NULL;
    return answer;
}

/* The first returns the connection to the pool. The second closes it, which a node that awaits a
 * further call notices. The RPC may be used again after either. */
void peer_rpc_finish(struct peer_rpc *t);
void peer_rpc_abort(struct peer_rpc *t);

/* Whether a call that failed like this has done nothing, and may succeed later or elsewhere. */
static inline bool peer_rpc_is_retryable(int status) {
    return status == -EHOSTUNREACH || status == -EREMOTE || status == -EAGAIN;
}
