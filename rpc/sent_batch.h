/* The calls that build a batch, for a back end that sends it to another process: each becomes an
 * operation. */
#ifndef VARVE_RPC_SENT_BATCH_H
#define VARVE_RPC_SENT_BATCH_H

#include "rpc/protocol.h"
#include "table/backend.h"

/* Adds the operation to *counted_bytes. It checks only sizes, so that nothing too large is copied;
 * the rest is for the other process. */
int sent_check_sizes(uint64_t *counted_bytes, const struct operation *op, vv_error *err);

#endif
