/* Records of the requests that a node has recently committed, so that a client whose reply was lost
 * can look its request up instead of making it twice. A record is logged with its batch, and saved
 * to the metastore before that part of the log is removed, so it outlasts the node. Any thread may
 * call anything. */
#pragma once

#include <pthread.h>

#include "cluster/metastore/membership.h"

/* A client must ask within this time of its call. Records are kept for twice as long. */
#define DEDUP_RECORDS_GOOD_NS (3 * VV_NS_PER_MINUTE)

/* Only the latest for each client id is kept. */
struct dedup_record {
    uint64_t client_id;
    uint64_t serial;
    int64_t time;   /* Of the commit; 0 if the attempt was given up, and must never be made. */
    int64_t sum;    /* The result, if it was an increment. */
    int64_t issued; /* By the machine's clock. */
};

/* Its form in the log, where the log's own record has the time. */
struct dedup_record_note {
    uint8_t bytes[3 * sizeof(uint64_t)];
};

vv_slice dedup_record_encode(const struct dedup_record *record, struct dedup_record_note *space);

struct dedup_records {
    pthread_mutex_t mu;
    VEC(struct dedup_record) all; /* By client id. */
    int64_t flushed;              /* As loaded: commits up to this time were in sorted files. */
};

void dedup_records_init(struct dedup_records *r);
void dedup_records_destroy(struct dedup_records *r);

/* All zeros if the client id has none. */
struct dedup_record dedup_records_find(struct dedup_records *r, uint64_t client_id);

/* Reserving makes room for one add, which then cannot fail. Adding ignores a record that is older
 * than its client id's latest. One thread at a time adds. */
int dedup_records_reserve(struct dedup_records *r, vv_error *err);
void dedup_records_add(struct dedup_records *r, struct dedup_record record);
int dedup_records_replay(struct dedup_records *r, vv_slice note, int64_t time, vv_error *err);

/* Encoding drops the old records first. */
void dedup_records_encode(struct dedup_records *r, int64_t flushed, struct buf *out);
int dedup_records_store(struct writer_id *writer, uint64_t node, const struct buf *encoded,
                        vv_error *err);

/* Encodes and stores, for a node that commits no more. */
int dedup_records_save(struct dedup_records *r, int64_t flushed, struct writer_id *writer,
                       uint64_t node, vv_error *err);

/* Adds the records that were stored for a node. Returns whether the metastore has its key. */
int dedup_records_load(struct dedup_records *r, struct pool *pool, uint64_t node, vv_error *err);

/* Removes those of nodes that have long gone. */
int dedup_records_remove_old(struct writer_id *writer, const node_list *present, vv_error *err);
