/* Which table stores a cell that a clone shows. */
#pragma once

#include "base/error.h"

/* The table itself, or the ancestor that the cell was written to. Takes any back end's handle. */
static inline struct varve_table *cell_owner(struct varve_table *table, int64_t committed) {
    struct varve_table *parent = NULL;
    int64_t forked = 0;
    while (varve_table_origin(table, &parent, &forked) && committed <= forked) table = parent;
    return table;
}
