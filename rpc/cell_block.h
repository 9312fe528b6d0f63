/* The bulk of a call or an answer: cells, or a batch's operations, back to back in one `bytes`
 * field, as in HBase's cell blocks. A message for each would cost several allocations, whereas
 * these are read in place. What is taken borrows from the cursor, which is to be checked after.
 *
 * A change to these encodings needs new kinds of call in calls.proto. */
#pragma once

#include "base/cursor.h"
#include "rpc/messages.h"

enum {
    CELL_BLOCK_BYTES = 512 << 10, /* A block ends once it has reached this size. */
    GET_MAX_COLUMNS = 256,        /* That a client asks for in one call. */
};

void cell_block_put(struct buf *block, const struct varve_cell *cell);
struct varve_cell cell_block_take(struct cursor *block);

/* ---- Gets. The block has, for each column that it covers, a flag and perhaps a cell. ---- */

int cell_block_answer_get(struct varve_table *table, const Wire__Get *get, struct buf *block,
                          vv_error *err);

/* Copies out the cells for up to `asked` columns, and returns how many columns the block covered.
 * `out` must start zeroed. */
int cell_block_read_get(vv_slice block, size_t asked, struct varve_cell **out, vv_error *err);

/* ---- Batches. Tables go by the same numbers as in a Call. ---- */

void cell_block_put_operation(struct buf *block, uint32_t table, const struct operation *op);
struct operation cell_block_take_operation(struct cursor *block, uint32_t *table);

/* A batch that a client holds until it sends it. Start it zeroed. */
struct pending_batch {
    struct buf operations;
    uint64_t counted_bytes; /* Towards VARVE_MAX_BATCH. */
    vv_error failure;       /* Its code is 0 until there is one. */
};

/* Checks only sizes, so that nothing too large is copied. The server checks the rest. */
void pending_batch_add(struct pending_batch *batch, uint32_t table, const struct operation *op);
void pending_batch_clear(struct pending_batch *batch);
