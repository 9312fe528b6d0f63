/* For a rewind: iterates over a family's cells in one region, with their times mapped to the true
 * ones. */
#pragma once

#include "region/catalog/table_handle.h"
#include "region/repair/time_map.h"

struct retiming {
    struct time_map map;
    int64_t true_now;
    int64_t unchanged_since; /* No table that keeps history has changed from this time on. */
    /* Counts the cells that stay expired because something changed after they expired. */
    uint64_t *left_expired;
};

/* Versions that came from the clock move and users' own do not, which can change their order. So
 * each kind is a source of its own, to be merged. */
enum retimed_part {
    RETIMED_SAME_VERSIONS,
    RETIMED_MOVED_VERSIONS,
    /* Only a clone has these: version tombstones that end inherited puts when they ended before. */
    RETIMED_SAME_ENDINGS,
    RETIMED_MOVED_ENDINGS,
};

/* How many of those parts a table has. */
size_t retimed_part_count(const struct varve_table *t);

/* Yields every put that was ever visible, live or history. Of tombstones it yields only those that
 * a clone needs. `died` is exact, but may leave out the family's ttl and truncations, which have to
 * be applied anew. Its one seek goes to the region's start, whatever the target. Borrows its
 * arguments. NULL if there is no memory. */
struct iter *retimed_iter(const struct retiming *how, const struct varve_table *t,
                          const struct region *region, uint32_t family, enum retimed_part part);

/* Whether the table's rows are times, and so move out of their regions. */
bool retimed_rows_move(const struct varve_table *t);
