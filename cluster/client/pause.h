/* Holds up all of a cluster's commits for a moment, so that something can happen at the same time
 * for every node: a change of schema, an erasure, the end of a sweep, or a consistent view for a
 * check or a copy.
 *
 * The caller takes the catalog lock, pauses the nodes in order of id, does its work and lets them
 * resume. Each node then reads what has changed. A node that waits too long revokes the catalog
 * lock and resumes by itself. So a caller that dies costs seconds, and one that stalls sees its
 * work fail. */
#pragma once

#include "cluster/client/node_calls.h"

struct pause {
    uint64_t sweep;               /* Unless 0, pins of blobs wait too. */
    bool flushes;                 /* Every commit is in sorted files when the work begins. */
    answer_visitor *visit_answer; /* Sees each node's answer to the pause. May be NULL. */
    /* Runs with the catalog lock, and a mirror that is up to date. After -EAGAIN it is called
     * again, in another pause. */
    int (*work)(void *context, vv_error *err);
    /* No write would fail if the lock was revoked, so the pause checks that it lasted. */
    bool only_reads;
    void *context;
};

int pause_run(struct client *c, const struct pause *pause, vv_error *err);
