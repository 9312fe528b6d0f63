/* Connections to a cluster's nodes, kept for use again. Any thread may call anything. */
#ifndef VARVE_CLUSTER_REGIONSERVER_PEERS_H
#define VARVE_CLUSTER_REGIONSERVER_PEERS_H

#include "base/env/clock.h"
#include "cluster/metastore/cluster_handle.h"
#include "cluster/metastore/membership.h"

#define PEERS_FOREVER INT64_MAX

struct peers;

/* Borrows both. Calls are stamped by the clock. NULL if there is no memory. */
struct peers *peers_new(struct cluster_handle *cluster, struct clock *clock);
void peers_free(struct peers *peers); /* Accepts NULL. */

void peers_interrupt(struct peers *peers); /* Every wait ends soon, from now on. */
bool peers_are_interrupted(const struct peers *peers);

/* Calls to one node, on one connection. Start it zeroed but for the first three fields. It waits
 * until the deadline, on thread_now_ns, or until the node has been fenced or has left. */
struct talk {
    struct peers *peers;
    uint64_t node;
    int64_t deadline_ns;
    Wire__Answer *answer; /* The last one, until the next call or the end. */
    struct peer_line *line;
    bool is_awaited;
};

/* -EHOSTUNREACH if the call has not reached the node whole. It fills in the envelope. */
int talk_send(struct talk *t, Wire__Call *call, vv_error *err);

/* Returns the answer's status. -ECONNABORTED if none came, and the call may or may not have taken
 * effect. */
int talk_receive(struct talk *t, vv_error *err);

int talk_call(struct talk *t, Wire__Call *call, vv_error *err); /* Both. */

/* The caller owns the result, which is NULL if no answer came. */
static inline Wire__Answer *talk_take_answer(struct talk *t) {
    Wire__Answer *const answer = t->answer;
    t->answer = NULL;
    return answer;
}

/* The second has the node see the connection end. A talk may be used again after either. */
void talk_end(struct talk *t);
void talk_hang_up(struct talk *t);

/* Whether a call that failed like this has done nothing, and may do better later or elsewhere. */
static inline bool talk_may_pass(int status) {
    return status == -EHOSTUNREACH || status == -EREMOTE || status == -EAGAIN;
}

#endif
