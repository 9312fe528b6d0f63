/* Commits a batch across nodes. The one with the lowest id leads, so the client may die at any
 * point. In order of id, each takes its commits' turn, checks its conditions and logs its part; the
 * leader then writes the deciding record; and each commits at the time in that.
 *
 * A node commits nothing else meanwhile, and shows no later time. So each waits only for the
 * call's patience, and then settles the matter by that record. */
#ifndef VARVE_CLUSTER_REGIONSERVER_TWO_PHASE_H
#define VARVE_CLUSTER_REGIONSERVER_TWO_PHASE_H

#include "cluster/metastore/decisions.h"
#include "cluster/regionserver/node_state.h"

struct coordinator { /* Start it zeroed. */
    struct decision_id id;
    VEC(struct peer_rpc) others;
};

/* From the commit hook's `seal`, once that has the client's dedup record as its note. -EAGAIN if
 * the batch was aborted for want of a node. */
int two_phase_coordinate(struct coordinator *l, struct exchange *x, struct commit_hook *hook,
                         vv_slice batch, vv_error *err);

/* After the commit, whatever became of it: waits for the others' word, and frees. */
void two_phase_finish(struct coordinator *l, struct node *n, bool has_committed);

struct participant {
    struct commit_hook commit_hook;
    struct exchange *exchange;
};

/* A commit hook that answers a PREPARE, and waits for the decision. */
struct participant two_phase_participate(struct exchange *x);

#endif
