/* What a member has committed for its clients of late, so that one whose answer was lost can find
 * out instead of trying twice. A receipt is logged with its batch, and is on the board before the
 * log lets go of it; so it outlasts the member. Any thread may call anything. */
#ifndef VARVE_CLUSTER_METASTORE_DEDUP_RECORDS_H
#define VARVE_CLUSTER_METASTORE_DEDUP_RECORDS_H

#include <pthread.h>

#include "cluster/metastore/membership.h"

/* A client must ask within this time of its call. They are kept for longer. */
#define RECEIPTS_GOOD_NS (3 * VV_NS_PER_MINUTE)

/* Only the latest of a lane is kept. */
struct receipt {
    uint64_t lane;
    uint64_t serial;
    int64_t time; /* Of the commit; 0 if the attempt was given up, and must never be made. */
    int64_t sum;
    int64_t issued; /* By the machine's clock. */
};

/* As a note in the log, whose record has the time. */
struct receipt_note {
    uint8_t bytes[3 * sizeof(uint64_t)];
};

vv_slice receipt_encode(const struct receipt *receipt, struct receipt_note *space);

struct receipts {
    pthread_mutex_t mu;
    VEC(struct receipt) all; /* By lane. */
    int64_t flushed;         /* As loaded: the member's log had nothing up to this time. */
};

void receipts_init(struct receipts *r);
void receipts_destroy(struct receipts *r);

/* All zeros if the lane has none. */
struct receipt receipts_find(struct receipts *r, uint64_t lane);

/* Makes room for one receipts_add, which passes over a receipt that is earlier than the lane's. One
 * thread at a time adds. */
int receipts_reserve(struct receipts *r, vv_error *err);
void receipts_add(struct receipts *r, struct receipt receipt);
int receipts_replay(struct receipts *r, vv_slice note, int64_t time, vv_error *err);

/* Drops the old ones first. */
void receipts_encode(struct receipts *r, int64_t flushed, struct buf *out);
int receipts_store(struct author *author, uint64_t member, const struct buf *encoded,
                   vv_error *err);

/* Both at once, for a member that commits no more. */
int receipts_save(struct receipts *r, int64_t flushed, struct author *author, uint64_t member,
                  vv_error *err);

/* Adds a member's. Returns whether the board has any record of it. */
int receipts_load(struct receipts *r, struct pool *pool, uint64_t member, vv_error *err);

/* Removes those of members that have long gone. */
int receipts_remove_old(struct author *author, const member_list *present, vv_error *err);

#endif
