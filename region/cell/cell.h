/* Cells, and the order in which every memstore and sorted file keeps them. */
#pragma once

#include "base/buf.h"

enum cell_kind {            /* Stored. Within a column, tombstones sort in this order. */
    CELL_DELETE_RANGE = 0,  /* From the qualifier up to the value; an empty value is open. */
    CELL_DELETE_COLUMN = 1, /* Every version. */
    CELL_DELETE_VERSION = 2,
    CELL_VALUE = 3,
    CELL_BLOB = 4, /* The value is a blob's name. */
};

#define CELL_ALIVE VARVE_FOREVER

struct cell {
    vv_slice row;
    vv_slice qualifier;
    vv_slice value;
    int64_t version;
    int64_t born; /* Its commit time. */
    /* Reads as of this time or later give the same result without the cell. It may have become
     * invisible sooner; lifespans.h works out the exact time. */
    int64_t died;
    enum cell_kind kind;
};

/* A key to seek to. A row's range tombstones come before all of its columns, so that a reader has
 * seen them by the time that it meets the cells which they cover. */
struct position {
    vv_slice row;
    bool in_columns;
    vv_slice qualifier;
};

static inline bool cell_is_put(const struct cell *cell) {
    return cell->kind >= CELL_VALUE;
}

static inline bool cell_has_key_of(const struct cell *cell, const struct cell *other) {
    return slice_equal(cell->row, other->row) && slice_equal(cell->qualifier, other->qualifier);
}

/* Roughly the bytes that a cell takes in a block, before compression. */
static inline uint64_t cell_raw_size(vv_slice row, vv_slice qualifier, vv_slice value) {
    return 16 + row.len + qualifier.len + value.len;
}

static inline struct position position_of_row(vv_slice row) {
    return (struct position){.row = row};
}

static inline struct position position_of_cell(const struct cell *cell) {
    return (struct position){cell->row, cell->kind != CELL_DELETE_RANGE, cell->qualifier};
}

/* NULL for a range tombstone, which belongs to no one column. */
static inline const vv_slice *cell_column(const struct cell *cell) {
    return cell->kind == CELL_DELETE_RANGE ? NULL : &cell->qualifier;
}

static inline int position_compare(const struct position *a, const struct position *b) {
    int order = slice_compare(a->row, b->row);
    if (order == 0) order = VV_ORDER(a->in_columns, b->in_columns);
    return order ? order : slice_compare(a->qualifier, b->qualifier);
}

/* Orders by position; then tombstones before puts; then highest version first; then newest
 * first. */
int cell_compare(const struct cell *a, const struct cell *b);
int cell_compare_within_column(const struct cell *a, const struct cell *b);

void blob_name_put(struct buf *out, const struct varve_blob *blob);
int blob_name_get(vv_slice value, struct varve_blob *out, vv_error *err);

uint32_t cell_blob_size(const struct cell *cell); /* 0 unless it refers to a blob. */

/* Nanoseconds in one step of a default version. */
int64_t version_unit_ns(enum varve_unit unit);
