/* The calls that build a batch, for a back end that sends it to another process: each becomes an
 * operation. */
#ifndef VARVE_RPC_SENT_BATCH_H
#define VARVE_RPC_SENT_BATCH_H

#include "rpc/protocol.h"
#include "table/backend.h"

/* Such a back end's batch starts with this. */
struct sent_batch {
    const struct backend *backend;
    void (*add)(struct varve_batch *batch, const struct varve_table *table, struct operation op);
};

/* Adds the operation to *counted_bytes. It checks only sizes, so that nothing too large is copied;
 * the rest is for the other process. */
int sent_check_sizes(uint64_t *counted_bytes, const struct operation *op, vv_error *err);

#define SENT_DECLARE(name) __typeof__(varve_##name) sent_##name;
BACKEND_BUILDING_CALLS(SENT_DECLARE)
#undef SENT_DECLARE

/* For the back end's own list. */
#define SENT_ENTRY(name) .name = sent_##name,

#endif
