/* Helpers for reading cells, beside the embedded back end's gets and scans. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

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

/* ---- Handing cells over, for every back end ---- */

/* Returns 1 and a copy, for varve_cell_free. */
int cell_copy_out(const struct varve_cell *cell, struct varve_cell **out, vv_error *err);

/* Gets the cells of the first few columns, at least one, and returns how many columns that was. */
typedef int cells_getter(struct varve_table *table, const struct varve_column *columns,
                         size_t count, int64_t as_of, struct varve_cell **out, vv_error *err);

/* varve_get_many, as of a time that the caller has pinned. */
int cells_get_all(cells_getter *get, struct varve_table *table, const struct varve_column *columns,
                  size_t count, int64_t as_of, struct varve_cell **out, vv_error *err);
