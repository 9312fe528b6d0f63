/* Works out when each cell stopped being visible: by a delete, an overwrite, the family's limit on
 * versions, its ttl, or a truncation. Reads and compactions both use it, so they cannot disagree.
 * docs/internals/store.md says why a compaction of only the newer files must be more careful. */
#pragma once

#include "region/cell/gc_rules.h"
#include "region/cell/range_deletes.h"
#include "region/cell/version_counter.h"

enum lifespan_input {
    /* These are all the cells, as in a major compaction. Tombstones die at birth. */
    LIFESPANS_WHOLE,
    /* Older files exist, so a cell dies only if dropping it cannot change what they show. */
    LIFESPANS_NEWER_PART,
};

struct version_delete {
    int64_t version;
    int64_t born;
};

struct lifespans { /* Private, but here so that a reader can embed it. */
    const struct gc_rules *gc_rules;
    enum lifespan_input input;
    struct buf key; /* The row, then the qualifier of the column if there is one. */
    size_t row_len;
    bool in_row;
    bool in_column;
    bool has_dead_tombstone; /* In the row. */
    struct range_deletes ranges;
    delete_times column_deletes;
    VEC(struct version_delete) version_deletes; /* In the order of cells. */
    size_t version_deletes_passed;
    bool has_put;
    struct version_delete last_put; /* Ends the life of an older put of its version. */
    struct version_counter versions;
};

void lifespans_init(struct lifespans *l, const struct gc_rules *gc_rules,
                    enum lifespan_input input);
void lifespans_free(struct lifespans *l);

/* Sets *died for each cell, given in order. A caller may leave out rows, columns and the end of a
 * column, but never a row's range tombstones. Returns 1 for the first cell of a column. */
int lifespans_next(struct lifespans *l, const struct cell *cell, int64_t *died, vv_error *err);

/* When a range or column tombstone so far first covered a cell of the column at hand that was born
 * then, or CELL_ALIVE. */
int64_t lifespans_column_deleted(const struct lifespans *l, int64_t born);
