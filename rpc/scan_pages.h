/* A scan in pieces. Between two only its time stays pinned: an open scan holds on to memstores
 * and files, and a client may leave one open for as long as it likes. */
#ifndef VARVE_RPC_SCAN_PAGES_H
#define VARVE_RPC_SCAN_PAGES_H

#include "rpc/protocol.h"

enum {
    PIECE_FIRST_BYTES = 8 << 10, /* A caller may want only the first few cells. */
    PIECE_GROWTH = 4,
};

/* How much a client asks for after a piece of this size. */
static inline int64_t piece_next_bytes(int64_t bytes) {
    return VV_MIN(bytes * PIECE_GROWTH, PIECE_MAX_BYTES);
}

/* Appends the query and its columns, as piece_answer reads them. */
void piece_put_query(struct buf *out, struct varve_query query);

/* Where a scan goes on. */
struct bookmark {
    uint64_t row_number;    /* The cell's row is the scan's Nth. 0 at the start, and at the end. */
    struct varve_cell cell; /* The first that has not been sent, without its value. */
};

/* Appends about `wanted_bytes` of the query's cells from `from` on and then, unless they were the
 * last, the next bookmark's cell. *row_number is that bookmark's. A failure leaves in `out` the
 * cells before it. The query's time must be pinned, and not VARVE_PRESENT. */
int piece_read(struct varve_table *table, const struct varve_query *query,
               const struct bookmark *from, size_t wanted_bytes, struct buf *out,
               uint64_t *row_number, vv_error *err);

/* The same for a client, who has sent a query, its columns and perhaps a bookmark. */
int piece_answer(struct varve_table *table, struct coder *asked, uint64_t wanted_bytes,
                 struct buf *out, uint64_t *row_number, vv_error *err);

#endif
