/* How a client calls the nodes and the master, and retries while regions move, split or fail
 * over. */
#pragma once

#include "cluster/client/client.h"

/* How long a call is retried for, and how long one try waits for a node that still has its
 * lease. */
#define CALL_TIMEOUT_NS (30 * VV_NS_PER_S)
#define TRY_TIMEOUT_NS VV_NS_PER_MINUTE

struct retry {
    struct client *client;
    int64_t deadline_ns; /* These two are 0 until they are needed. */
    int64_t outage_since_ns;
    uint32_t tries;
};

static inline struct retry retry_begin(struct client *c) {
    return (struct retry){.client = c};
}

/* Returns whether to try again, once it has backed off and read the regions' owners anew. It does
 * so for any failure that peer_rpc_is_retryable allows, until the call times out or the cluster has
 * lacked a master or a server for seconds. Then *status becomes -ETIMEDOUT. */
bool retry_again(struct retry *retry, int *status, vv_error *err);

/* Prepares calls to a node, which may be 0 for a region that has no owner yet. */
struct peer_rpc client_rpc_to(struct client *c, uint64_t node);

enum call_mode {
    CALL_IDEMPOTENT,      /* A lost answer is -EHOSTUNREACH, so the call is retried. */
    CALL_IDEMPOTENT_LONG, /* The same, but a try has no timeout. */
    CALL_ONCE,            /* A lost answer is -ECONNABORTED, and the call is not retried. */
};

/* Makes one try. The caller finishes the RPC. */
int client_try(struct peer_rpc *t, Wire__Call *call, enum call_mode mode, vv_error *err);

/* The same, where only the status is wanted. */
int client_try_node(struct client *c, uint64_t node, Wire__Call *call, enum call_mode mode,
                    vv_error *err);

/* -EHOSTUNREACH if none is known. */
int client_find_master(struct client *c, struct node_record *out, vv_error *err);

/* After a success the caller owns *answer. `answer` may be NULL. */
int client_ask_master(struct client *c, Wire__Call *call, enum call_mode mode,
                      Wire__Answer **answer, vv_error *err);

/* Calls every node that has regions, all at once. One that has died is waited for until it is
 * recovered. A failure is reported once all have answered. `visit` may be NULL. */
typedef int answer_visitor(void *context, const Wire__Answer *answer, vv_error *err);
int client_ask_all(struct client *c, Wire__Call *call, enum call_mode mode, answer_visitor *visit,
                   void *context, vv_error *err);

/* An answer_visitor that tells the mirror of a node's last commit. */
answer_visitor client_take_last_commit;

/* As client_ask_all, but without retries, and passing over nodes that do not answer soon. */
void client_ask_all_briefly(struct client *c, Wire__Call *call, answer_visitor *visit,
                            void *context);
