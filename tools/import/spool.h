/* Cells that wait in a temporary file: first all are put, and then they are read in that order. */
#pragma once

#include <stdio.h>

#include "base/buf.h"
#include "base/cursor.h"

struct spooled_cell {
    uint64_t line; /* Of the file that it came from. */
    struct varve_column column;
    int64_t version;
    vv_slice value;
};

/* Start it zeroed. */
struct spool {
    FILE *file;
    struct buf block;
    struct cursor unread; /* Of the block. */
    struct buf row;       /* The last cell's, which the next need not repeat. */
};

int spool_put(struct spool *s, const struct spooled_cell *cell, vv_error *err);
int spool_finish(struct spool *s, vv_error *err); /* Turns from putting to reading. */

/* Returns 1 for a cell, which is borrowed until the next call, or 0 at the end. */
int spool_next(struct spool *s, struct spooled_cell *out, vv_error *err);
void spool_free(struct spool *s);
