/* Reads one value of a cell, piece by piece, without keeping it in memory. */
#pragma once

#include "fs/tables/table_location.h"

struct cell_info {
    struct put_id put_id; /* Zero if there is no cell. */
    uint32_t size;
    bool is_blob;
    struct varve_blob blob;
};

/* Returns 1 and the size and version of a cell or version, or 0 if it is not there. */
int value_describe(const struct table_location *at, struct cell_info *out);

/* Start it zeroed, but for `at` and `id`. One thread at a time. */
struct value {
    struct table_location at;
    uint64_t id; /* The node's. */
    struct cell_info info;
    struct varve_pin *pin;
};

/* Switches to the cell's newest value and returns 1; or, if it has none, keeps the value and
 * returns 0. */
int value_take(struct value *v);

/* Returns how many bytes it read, which is less than `len` only at the end. */
ssize_t value_read(struct value *v, uint64_t offset, size_t len, void *out);

void value_drop(struct value *v); /* Leaves it with no cell. */
