/* Two-phase commit of a batch that spans nodes. The node with the lowest id coordinates, so the
 * client may die at any point. In order of id, each node takes its commit lock, checks its
 * conditions and logs its part. The coordinator then writes the decision to the metastore, and each
 * node commits at the time in that.
 *
 * Meanwhile a node commits nothing else, and shows no later time. So it waits only for the call's
 * timeout, and then reads the decision itself, or stores an abort if there is none. */
#pragma once

#include "cluster/metastore/decisions.h"
#include "cluster/regionserver/node_state.h"

struct coordinator { /* Start it zeroed. */
    struct decision_id id;
    VEC(struct peer_rpc) others;
};

/* Call it from the commit hook's `seal`, once the hook's note is the client's dedup record. -EAGAIN
 * if the batch was aborted because a node could not be reached. */
int two_phase_coordinate(struct coordinator *l, struct exchange *x, struct commit_hook *hook,
                         vv_slice batch, vv_error *err);

/* Call it after the commit, whatever its outcome. Waits for the participants' answers, removes the
 * decision if all have it in their logs, and frees. */
void two_phase_finish(struct coordinator *l, struct node *n, bool has_committed);

struct participant {
    struct commit_hook commit_hook;
    struct exchange *exchange;
};

/* Makes a commit hook that answers a prepare, and waits for the decision. */
struct participant two_phase_participate(struct exchange *x);
