/* Makes a change take effect exactly once, even if an answer is lost. Each attempt has a request
 * id. After one that went unanswered, the client finds out what became of it before it makes
 * another. */
#pragma once

#include "cluster/client/node_calls.h"

struct change {
    Wire__Call *call;           /* Its message must point to the next field. */
    Wire__RequestId request_id; /* Set for each attempt. */
    /* Before each attempt: chooses the node by the mirror, and may adjust the call. */
    int (*route)(struct change *change, uint32_t tries, uint64_t *node, vv_error *err);
    int status_if_made; /* What to return if the change was made but its answer was lost. */
    int64_t time;       /* These two come from the answer. */
    int64_t sum;
};

/* -ECONNABORTED only if the cluster stayed out of reach for too long to find out. */
int change_make_once(struct client *c, struct change *change, vv_error *err);
