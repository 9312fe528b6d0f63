/* Carries out an operation of a batch that a client has sent. */
#ifndef VARVE_RPC_OPERATION_H
#define VARVE_RPC_OPERATION_H

#include "rpc/protocol.h"

/* Returns false if there is no such kind of operation. */
bool operation_apply(struct varve_batch *batch, struct varve_table *table,
                     const struct operation *op);

#endif
