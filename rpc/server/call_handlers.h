/* Answers the calls of one session, whatever carries them. It reaches the store only through the
 * back end's calls, which check the arguments. One thread at a time uses a caller. */
#pragma once

#include "base/vec.h"
#include "rpc/messages.h"
#include "table/authority.h"

enum {
    CALLER_MAX_PINS = 1024 /* Open scans count too. */
};

struct served_store {
    struct varve *db;
    /* Commits the writes that the daemon has buffered, so that a snapshot has them. May be NULL. */
    int (*before_snapshot)(const void *context, vv_error *err);
    const void *context;
};

/* What the daemon keeps for a client between its calls. Set the first three, and zero the rest. */
struct call_client {
    const struct served_store *store;
    bool is_read_only;
    const struct authority *authority;
    VEC(struct varve_table *) tables; /* A table's number is its index plus one. */
    VEC(struct varve_pin *) pins;     /* By id. A free one is NULL. */
    struct varve_batch *batch;        /* From a batch's first part until its commit. */
    vv_error batch_failure;           /* Its code is 0 until there is one. */
};

void call_client_free(struct call_client *caller);

/* Which kind of work a call does, if that may take much memory. */
enum load {
    LOAD_NONE,
    LOAD_READ,
    LOAD_SCAN,
    LOAD_WRITE,
    LOAD_MAINTENANCE,
    LOAD_COUNT,
};

/* Tells it from the first bytes of a Call, so that the rest can wait in the socket. */
enum load caller_load_of(vv_slice body);

/* Decodes the body of a frame, in bounded memory. The caller owns *out. */
int caller_decode(vv_slice body, Wire__Call **out, vv_error *err);

/* Carries out a call, and replaces `frame` with its answer, or empties it if the call has none.
 * Fails only if the session cannot go on. */
int caller_answer(struct call_client *caller, const Wire__Call *call, struct buf *frame,
                  vv_error *err);
