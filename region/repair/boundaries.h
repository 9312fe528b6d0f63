/* Where regions start, as far as the catalog's sorted files still tell. */
#ifndef VARVE_REGION_REPAIR_BOUNDARIES_H
#define VARVE_REGION_REPAIR_BOUNDARIES_H

#include "base/arena.h"
#include "base/vec.h"
#include "region/cell/cell.h"

struct boundary {
    uint32_t table;
    vv_slice row;
    int64_t since;
    bool is_gone;
};

struct boundaries { /* Start it zeroed. */
    VEC(struct boundary) list;
    struct arena rows;
};

/* Takes the catalog's cells in any order. */
int boundaries_note(struct boundaries *b, const struct cell *cell, vv_error *err);
void boundaries_free(struct boundaries *b);

/* Returns whether a region starts at `row`, and lowers *end_row to the next start after it. */
bool boundaries_find(const struct boundaries *b, uint32_t table, vv_slice row, vv_slice *end_row);

#endif
