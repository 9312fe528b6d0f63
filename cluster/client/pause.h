/* Holds all of a cluster's commits for a moment, so that something can happen at one time for every
 * node: a change of schema, an erasure, the end of a sweep, or a cut for a check or a copy.
 *
 * It takes the catalog lock, pauses the nodes in order of id, does its work and lets them resume,
 * which they do by reading what has changed. One that waits too long takes the catalog lock away
 * and resumes by itself; so a pause's death costs seconds, and its work then fails. */
#ifndef VARVE_CLUSTER_CLIENT_PAUSE_H
#define VARVE_CLUSTER_CLIENT_PAUSE_H

#include "cluster/client/node_calls.h"

struct pause {
    uint64_t sweep;               /* Unless 0, claims of blobs wait too. */
    bool flushes;                 /* Every commit is in sorted files when the work begins. */
    answer_visitor *visit_answer; /* Sees each node's answer to PAUSE. May be NULL. */
    /* Has the catalog lock, and a mirror that is up to date. After -EAGAIN it is called again, in
     * another pause. */
    int (*work)(void *context, vv_error *err);
    bool only_reads; /* Then it counts only if the pause has lasted to its end. */
    void *context;
};

int pause_run(struct client *c, const struct pause *pause, vv_error *err);

#endif
