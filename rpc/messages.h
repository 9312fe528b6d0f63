/* Converts between the structures of varve.h and the messages of calls.proto, for the clients and
 * servers of both a mount and a cluster. A result borrows the bytes and strings of its source. */
#pragma once

#include "rpc/calls.pb-c.h"
#include "rpc/framing.h"
#include "table/backend.h"

enum {
    SESSION_VERSION = 3, /* For OpenSession. It changes if a mount could misread a Call. */
    CALL_MAX_BYTES = 2 * VARVE_MAX_VALUE + (1 << 20), /* To a mount. A Replace has two values. */
    CALL_MAX_ITEMS = 1 << 16,                         /* Columns in a query, or places to erase. */
};

/* A pointer to a Call, which lasts to the end of the block:
 * WIRE_CALL(SPLIT, .split = row, .table = id). The second is for a kind whose message is Empty. */
#define WIRE_CALL(KIND, ...) WIRE_NEW(call, .kind_case = WIRE__CALL__KIND_##KIND, __VA_ARGS__)
#define WIRE_EMPTY_CALL(KIND) WIRE_CALL(KIND, .sync = wire_empty())

static inline void wire_answer_free(Wire__Answer *answer) { /* Accepts NULL. */
    wire__answer__free_unpacked(answer, NULL);
}

/* Returns the answer's status, and fills *err if that is a failure. */
int wire_answer_status(const Wire__Answer *answer, vv_error *err);

/* -E2BIG if a list is longer than CALL_MAX_ITEMS. */
int wire_check_item_count(size_t count, vv_error *err);

static inline int wire_fail_malformed_call(vv_error *err) {
    return vv_fail(err, -EPROTO, "the call is malformed");
}

/* For a kind that `receiver` does not take, as when the two are of different versions. */
static inline int wire_fail_unknown_call(const char *receiver, vv_error *err) {
    return vv_fail(err, -EOPNOTSUPP,
                   "%s does not know that call; run the same version of varve everywhere",
                   receiver);
}

/* ---- Reads and writes. Each list that is returned is for free(), and NULL without memory. ---- */

Wire__Column wire_from_column(const struct varve_column *column);
Wire__Column **wire_from_columns(const struct varve_column *columns, size_t count);
struct varve_column wire_to_column(const Wire__Column *column);

/* The caller converts the columns of a query, and frees them. */
Wire__Query wire_from_query(const struct varve_query *query, Wire__Column **columns);
struct varve_query wire_to_query(const Wire__Query *query, const struct varve_column *columns);

Wire__Replace wire_from_replace(const struct replace_request *request, Wire__Column *column);

struct replace_arguments {
    struct replace_request request; /* Points to the other two. */
    struct varve_column column;
    vv_slice expected;
};

int wire_to_replace(const Wire__Replace *replace, struct replace_arguments *out, vv_error *err);

/* The caller gives each place its table's number. */
Wire__Erasure **wire_from_erasures(const struct varve_erasure *places, size_t count);
struct varve_erasure wire_to_erasure(const Wire__Erasure *place); /* Without its table. */

/* ---- Schemas. The caller lends the space for the lists. Each is cut off at one item more than
 * the store allows, so that it is still the store that refuses a list that is too long. ---- */

struct wire_schema {
    Wire__Schema message;
    Wire__Family families[VARVE_MAX_FAMILIES + 1];
    Wire__Family *pointers[VARVE_MAX_FAMILIES + 1];
};

struct schema_space {
    struct varve_schema schema;
    struct varve_family families[VARVE_MAX_FAMILIES + 1];
};

Wire__Schema *wire_from_schema(const struct varve_schema *schema, struct wire_schema *space);
Wire__Schema *wire_from_families(const struct varve_family *families, size_t count,
                                 struct wire_schema *space);

/* A message that is missing becomes a schema without a name or families. */
const struct varve_schema *wire_to_schema(const Wire__Schema *schema, struct schema_space *space);

struct wire_create_table {
    Wire__CreateTable message;
    struct wire_schema schema;
    ProtobufCBinaryData rows[VARVE_MAX_SPLITS + 1];
};

struct create_table_arguments {
    const struct varve_schema *schema;
    vv_slice rows[VARVE_MAX_SPLITS + 1];
    size_t row_count;
    struct schema_space space;
};

Wire__CreateTable *wire_from_create_table(const struct varve_schema *schema, const vv_slice *rows,
                                          size_t count, struct wire_create_table *space);
void wire_to_create_table(const Wire__CreateTable *create, struct create_table_arguments *out);

/* ---- The store as a whole. The daemon's control replies use these too. ---- */

Wire__RetentionPolicy wire_from_policy(const struct varve_retention *policy);
struct varve_retention wire_to_policy(const Wire__RetentionPolicy *policy);
Wire__Lock wire_from_lock(const struct varve_lock *lock);
struct varve_lock wire_to_lock(const Wire__Lock *lock); /* NULL is no lock. */

Wire__Region wire_from_region(const struct varve_region *region);
struct varve_region wire_to_region(const Wire__Region *region);

Wire__Status wire_from_status(const struct varve_status *status);
struct varve_status wire_to_status(const Wire__Status *status);

Wire__Statistics wire_from_statistics(const struct varve_statistics *statistics);
struct varve_statistics wire_to_statistics(const Wire__Statistics *statistics);
