/* Answers one client's calls, whatever carries them. All that it does goes through the public API,
 * which checks the arguments. One thread at a time uses a caller. */
#ifndef VARVE_RPC_SERVER_CALLER_H
#define VARVE_RPC_SERVER_CALLER_H

#include "base/vec.h"
#include "rpc/protocol.h"

enum {
    CALLER_MAX_PINS = 1024 /* Open scans count too. */
};

/* The store, and what its owner adds to it. */
struct offer {
    struct varve *db;
    /* Commits what the owner has accepted but still holds. May be NULL. */
    int (*before_snapshot)(const void *context, vv_error *err);
    const void *context;
};

/* Set the first two, and zero the rest. */
struct caller {
    const struct offer *offer;
    bool is_read_only;
    VEC(struct varve_table *) tables; /* A table's number is its index plus one. */
    VEC(struct varve_pin *) pins;     /* By number. A free one is NULL. */
    struct varve_batch *batch;        /* From a batch's first part until its commit. */
    vv_error batch_failure;           /* Its code is 0 until there is one. */
};

void caller_free(struct caller *caller);

/* What a call may need much memory for. */
enum load {
    LOAD_NONE,
    LOAD_READ,
    LOAD_SCAN,
    LOAD_WRITE,
    LOAD_MAINTENANCE,
    LOAD_COUNT,
};

/* `call` is without its head, here and below. */
enum load caller_load_of(vv_slice call);

/* Carries out a call, and replaces `reply` with its reply, which is empty if it has none. Fails
 * only if the session cannot go on. */
int caller_answer(struct caller *caller, vv_slice call, struct buf *reply, vv_error *err);

#endif
