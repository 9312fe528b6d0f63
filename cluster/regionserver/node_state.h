/* The inside of a node, and a call on its way through one, for the files of this folder. */
#pragma once

#include "cluster/metastore/dedup_records.h"
#include "cluster/regionserver/listener.h"
#include "cluster/regionserver/node.h"
#include "cluster/regionserver/peers.h"
#include "rpc/scan_pages.h"

struct node {
    struct shared_store shared;
    struct cluster_handle *cluster;
    struct lease *lease;
    struct writer_id writer;
    struct listener *listener;
    struct endpoint endpoint;
    struct peers *peers;
    struct dedup_records dedup_records;
    struct mark_bitmap sweep_set; /* Changes only while the blob pins are locked. */
    _Atomic uint64_t batches_coordinated;
    _Atomic int64_t refreshed_ns;

    pthread_mutex_t upper_bound_mu; /* Held while the upper bound is being stored. */
    _Atomic int64_t upper_bound;
};

static inline struct region_set *regions_of(const struct node *n) {
    return n->shared.db->regions;
}

/* Comes before every answer. Makes durable all that the call may have seen, and the time that it
 * saw, and fails unless the node has had its regions throughout. */
int node_make_durable(struct node *n, vv_error *err);

/* The caller has locked the blob pins. */
int node_load_sweep_set(struct node *n, vv_error *err);

/* One call and its answer. A prepare and a pause go on with further calls on the same channel. */
struct exchange {
    struct node *node;
    struct channel *channel;
    const Wire__Call *call;
    Wire__Answer answer;
    bool is_over; /* The connection has failed, or the call is in doubt: no answer is to be sent. */
    vv_error err;

    /* What the answer's fields borrow. */
    struct page page;
    struct buf pinned_blobs;
    object_ids open_packs;
    Wire__NodeStatus node_status;
};

/* A call_handler, whose context is the node. */
int exchange_handle(void *node, struct channel *channel, const Wire__Call *call, vv_error *err);

/* For a handler that expects a further call: answers this one now, or sets is_over. */
void exchange_answer(struct exchange *x, int status);

/* Returns the peer's next call, for the caller to free; or NULL, and sets is_over. */
Wire__Call *exchange_await(struct exchange *x, uint32_t timeout_ms);

/* Puts the node's last commit, and the memory that it uses, into the answer. */
void exchange_add_node_status(struct exchange *x);

/* The handlers. Each returns the status to answer with. The last takes all other kinds. */
int serve_commit(struct exchange *x);
int serve_replace(struct exchange *x);
int serve_resolve(struct exchange *x);
int serve_prepare(struct exchange *x);
int serve_pause(struct exchange *x);
int serve_maintenance(struct exchange *x);
