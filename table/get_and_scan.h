/* Reading values, wherever they are kept. */
#ifndef VARVE_TABLE_GET_AND_SCAN_H
#define VARVE_TABLE_GET_AND_SCAN_H

#include "base/buf.h"

/* A column's highest version in the present. */
struct latest {
    bool exists;
    int64_t version;
    int64_t committed;
    struct buf value; /* Start it zeroed, and free it. */
};

/* A blob's bytes count as the value. With `wants_value` false, they are not read. */
int read_latest(struct varve_table *table, const struct varve_column *column, bool wants_value,
                struct latest *out, vv_error *err);

/* The first key after all that have the prefix; empty if there is none. */
void read_put_prefix_end(struct buf *out, vv_slice prefix);

#endif
