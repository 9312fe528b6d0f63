/* Which past cells a discard takes: for some rows, those that no readable time sees outside the
 * times that the row has lost. docs/internals/store.md says what becomes of them. */
#pragma once

#include "base/arena.h"
#include "region/cell/cell.h"
#include "region/cell/readable_times.h"

/* ---- Markers ---- */

/* A put whose value has been discarded names this blob, which no pack has. Without the put, a read
 * would take the column for empty. */
#define DISCARDED_BLOB ((struct varve_blob){.pack = 0, .record = 2, .size = 0})

static inline bool blob_is_discarded(const struct varve_blob *blob) {
    return blob->pack == DISCARDED_BLOB.pack && blob->record == DISCARDED_BLOB.record;
}

static inline bool is_discarded(const struct varve_cell *cell) {
    return cell->is_blob && blob_is_discarded(&cell->blob);
}

bool cell_is_marker(const struct cell *cell);
void cell_make_marker(struct cell *put);

/* ---- The list ---- */

/* The times from `from` up to, and without, `until`. */
struct interval {
    int64_t from;
    int64_t until;
};

struct intervals { /* In order and apart. */
    const struct interval *at;
    size_t len;
};

struct discarded_rows {
    vv_slice first;
    vv_slice end; /* Excluded. */
    struct intervals lost;
};

struct discards { /* Start it zeroed, but for the first four. */
    uint64_t families;
    bool drops_cells;                /* They go altogether, and leave no marker. */
    bool keeps_tombstones;           /* The table is a clone. */
    int64_t locked_from;             /* What is seen from this time on stays, */
    time_list spared;                /* and so does what one of these sees. They are in order. */
    VEC(struct discarded_rows) rows; /* In order and apart. */
    struct arena space;
};

/* Copies the rows, which come after all that the list has. False if there is no memory. */
bool discards_add(struct discards *d, const struct discarded_rows *rows);
void discards_clear(struct discards *d); /* Only of its rows. */
void discards_free(struct discards *d);

/* The first of the list's ranges that ends after the row, or NULL. */
const struct discarded_rows *discards_seek(const struct discards *d, vv_slice row);

/* Whether each readable time of a life is among the lost ones. */
bool intervals_cover(struct intervals lost, const struct readable *readable, struct interval life);

/* Whether a spared or a locked time lies in a life. */
bool discards_spare(const struct discards *d, struct interval life);

/* Whether the list takes a cell of that row and life. A life that ends too late does no harm. */
bool discards_take(const struct discards *d, const struct readable *readable, vv_slice row,
                   struct interval life);
