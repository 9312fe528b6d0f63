/* What the library and a mount's daemon say to each other once a session is open: the library sends
 * a call, and the daemon a reply. Both are read in place, so a cell is not copied again, and a
 * message takes no more memory than its size.
 *
 * A call is a u32 size, a struct call, and what its method adds. A reply is a head, what the method
 * gives and, if it failed, a message. Any change to these needs a new SESSION_VERSION.
 *
 * A cluster's calls carry cells, queries, schemas and operations in the same encodings. */
#ifndef VARVE_RPC_PROTOCOL_H
#define VARVE_RPC_PROTOCOL_H

#include "base/buf.h"
#include "base/cursor.h"
#include "table/backend.h"

enum {
    SESSION_VERSION = 2,
    CALL_HEAD_BYTES = 4,
    CALL_MAX_BYTES = 2 * VARVE_MAX_VALUE + (1 << 20), /* A compare-and-set has two values. */
    CALL_MAX_ITEMS = 1 << 16,                         /* In a list that a call adds. */
    REPLY_HEAD_BYTES = 16,
    PIECE_MAX_BYTES = 512 << 10, /* Cells and operations travel in pieces of about this size. */
};

/* A daemon that stops ends each session with a reply of this status and nothing else: it has done
 * no call that it has not answered, and what it did is durable. */
#define REPLY_FAREWELL (-ESHUTDOWN)

/* Each has the meaning of its namesake in varve.h. In comments: what it adds -> what it gives. */
enum method {
    CALL_SYNC,
    CALL_CHECK_ROOM,
    CALL_STATUS,     /* -> a status */
    CALL_STATISTICS, /* -> statistics */
    CALL_NOW,
    CALL_TIME_AGO,
    CALL_TIME_OF_SYSTEM,
    CALL_LAST_COMMIT,
    CALL_FIX_PAST,

    CALL_SNAPSHOT_CREATE,
    CALL_SNAPSHOT_DELETE,
    CALL_SNAPSHOT_FIND,
    CALL_SNAPSHOT_LIST,     /* -> moments */
    CALL_SNAPSHOT_HOLDINGS, /* -> moments */

    /* A table is given as its number in the session, and its latest schema as sized bytes. */
    CALL_TABLE_CREATE,    /* a schema, and `number` rows -> a table */
    CALL_TABLE_FIND,      /* -> a table */
    CALL_TABLE_LIST,      /* -> tables */
    CALL_TABLE_SCHEMA_AT, /* -> a schema, if there was one */
    CALL_TABLE_ALTER,     /* a schema, for its families -> the table */
    CALL_TABLE_TRUNCATE,  /* -> the table */
    CALL_TABLE_DROP,      /* -> the table */

    CALL_BATCH_PART, /* operations. It has no reply, and only these two may follow it. */
    CALL_BATCH_COMMIT,
    CALL_SET,
    CALL_INCREMENT,
    CALL_APPEND,
    CALL_COMPARE_AND_SET, /* the expected value, if there is one */

    CALL_GET,       /* columns -> cells: see get.h */
    CALL_SCAN,      /* a query and perhaps a bookmark -> cells: see piece.h */
    CALL_BLOB_READ, /* a blob_range -> the bytes */

    CALL_RETENTION_GET, /* -> a policy */
    CALL_RETENTION_SET, /* a policy */
    CALL_READABLE_BEFORE,
    CALL_READABLE_AFTER,
    CALL_PIN,     /* The reply's number is for CALL_UNPIN. */
    CALL_PIN_NOW, /* Likewise. -> the time */
    CALL_UNPIN,
    CALL_MOMENT_LIST, /* -> moments */
    CALL_GC,
    CALL_GC_ESTIMATE, /* a policy, if there is one */
    CALL_ERASE,       /* `number` erasures */

    CALL_REGION_LIST, /* -> regions */
    CALL_FLUSH,
    CALL_COMPACT,
    CALL_SPLIT,
    CALL_MERGE,
    METHOD_COUNT,
};

/* The arguments that most methods need. Each uses some. */
struct call {
    enum method method;
    uint32_t table; /* 0 for none. */
    int64_t time;
    int64_t number;
    const char *name;
    struct varve_column column;
    vv_slice value;
};

struct reply_head {
    uint32_t size;  /* Of what follows. */
    int32_t status; /* What the function returned. */
    int64_t number; /* Its output, if that is a number. After a failure, the message's length. */
};

/* A time, or a snapshot. */
struct moment {
    const char *name;
    int64_t time;
    uint64_t bytes;
};

struct blob_range {
    struct varve_blob blob;
    uint32_t offset;
    uint32_t len;
};

/* With room for one family too many, so that it is the store that refuses those. */
struct flat_schema {
    struct varve_schema schema;
    struct varve_family families[VARVE_MAX_FAMILIES + 1];
};

void flat_schema_set(struct flat_schema *flat, const struct varve_schema *schema);

static inline int fail_malformed_call(vv_error *err) {
    return vv_fail(err, -EPROTO, "the call is malformed");
}

void reply_head_store(uint8_t bytes[static REPLY_HEAD_BYTES], const struct reply_head *head);
struct reply_head reply_head_load(const uint8_t bytes[static REPLY_HEAD_BYTES]);

/* One function both writes and reads each type, so that the two cannot disagree. What is read into
 * starts zeroed, and borrows from `in`, which is to be checked afterwards. */
struct coder {
    struct buf *out; /* NULL to read. */
    struct cursor in;
};

#define WRITER(buf) (&(struct coder){.out = (buf)})

/* Returns the number that it wrote or read. */
static inline int64_t code_number(struct coder *c, int64_t number) {
    if (!c->out) return cursor_signed(&c->in);
    buf_put_signed(c->out, number);
    return number;
}

/* For a variable of any integer type. */
#define CODE(c, variable) ((variable) = (__typeof__(variable))code_number(c, (int64_t)(variable)))

void code_slice(struct coder *c, vv_slice *slice);
void code_call(struct coder *c, struct call *call);
void code_operation(struct coder *c, uint32_t *table, struct operation *op);
void code_moment(struct coder *c, struct moment *moment);
void code_blob_range(struct coder *c, struct blob_range *range);
void code_schema(struct coder *c, struct flat_schema *flat);
void code_column(struct coder *c, struct varve_column *column);
void code_cell(struct coder *c, struct varve_cell *cell);
void code_query(struct coder *c, struct varve_query *query); /* Its columns are to follow. */
void code_policy(struct coder *c, struct varve_policy *policy);
void code_region(struct coder *c, struct varve_region *region);
void code_status(struct coder *c, struct varve_status *status);
void code_statistics(struct coder *c, struct varve_statistics *statistics);

/* As an OP_DELETE_ROW or an OP_DELETE_COLUMN. `table` stands for the place's own. */
void code_erasure(struct coder *c, uint32_t *table, struct varve_erasure *place);

/* code_schema, to write one that is not flat. */
void put_schema(struct buf *out, const struct varve_schema *schema);

#endif
