/* About how much of the disk a stored value takes, after compression and as a delta. */
#pragma once

#include "base/error.h"

struct disk_sizes {
    struct varve *store;
    double per_cell_byte; /* Cells are compressed in blocks, so they go by the store's average. */
};

struct disk_sizes disk_sizes_open(struct varve *db);

/* A blob that is lost, or cannot be looked up, takes nothing. */
uint64_t disk_sizes_of_blob(const struct disk_sizes *sizes, const struct varve_blob *blob);

static inline uint64_t disk_sizes_of_cells(const struct disk_sizes *sizes, uint64_t bytes) {
    return (uint64_t)((double)bytes * sizes->per_cell_byte + 0.5);
}
