/* Both ends of a get. The client sends columns; for as many as fit in a piece, the answer has a
 * flag and perhaps a cell. */
#ifndef VARVE_RPC_GET_CODEC_H
#define VARVE_RPC_GET_CODEC_H

#include "rpc/protocol.h"

enum {
    GET_COLUMNS_A_CALL = 256
};

void get_put_columns(struct buf *out, const struct varve_column *columns, size_t count);

int get_answer(struct varve_table *table, struct coder *asked, int64_t as_of, struct buf *out,
               vv_error *err);

/* A cells_getter's last step: reads the answer to `most` columns into a list that starts zeroed. */
int get_take_cells(struct coder *given, size_t most, struct varve_cell **out, vv_error *err);

#endif
