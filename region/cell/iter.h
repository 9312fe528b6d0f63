/* One iterator for every sorted source of cells, so that they stack. One thread uses each. */
#pragma once

#include "region/cell/cell.h"

enum iter_times {
    ITER_AT,      /* The cells born after `since` that matter to a read as of `as_of`. */
    ITER_UP_TO,   /* All that were born by `as_of`. `since` is 0. */
    ITER_CHANGED, /* Those that were born, or are stored as dead, after `since` and by `as_of`. */
};

/* Which cells a source yields. It is borrowed for as long as the iterator lives. */
struct iter_scope {
    vv_slice end_row;           /* Excluded; empty is open. */
    bool one_row;               /* Every seek is within one row, which end_row follows directly. */
    uint64_t row_hash;          /* With one_row. */
    const vv_slice *one_column; /* With one_row: cells of others may be left out. May be NULL. */
    bool bypasses_cache;
    bool is_high_priority; /* The blocks that it reads stay longer in the cache. */
    bool defers_values;    /* A large value may come as a length alone, until iter_fetch. */
    enum iter_times times;
    int64_t since;
    int64_t as_of;
    int64_t forked; /* Unless 0, a cell that died after this time is yielded as alive. */
    /* Cells that were handled only to be passed over; sources and readers add to it. */
    uint64_t wasted;
};

/* Every cell, for rewriting. */
static inline struct iter_scope scope_of_all(vv_slice end_row) {
    return (struct iter_scope){
        .end_row = end_row, .bypasses_cache = true, .times = ITER_UP_TO, .as_of = CELL_ALIVE};
}

/* The birth and death of one cell, or their ranges in a block or a file. */
struct life_bounds {
    int64_t earliest_birth;
    int64_t latest_birth;
    int64_t earliest_death;
    int64_t latest_death;
};

static inline bool scope_has_time(const struct iter_scope *scope, struct life_bounds b) {
    if (b.earliest_birth > scope->as_of) return false;
    if (scope->times == ITER_AT)
        return scope->as_of < b.latest_death && b.latest_birth > scope->since;
    return scope->times == ITER_UP_TO || b.latest_birth > scope->since ||
           (b.earliest_death <= scope->as_of && b.latest_death > scope->since);
}

struct iter {
    const struct iter_ops *ops;
    struct cell cell; /* Borrowed until the next step. */
};

/* Each step returns 1 for a cell, 0 at the end, or an error. After either of the last two, only
 * close may follow. */
struct iter_ops {
    /* This must be the first step. A later seek must aim beyond the current cell's position, and
     * must not borrow its target from that cell. */
    int (*seek)(struct iter *it, const struct position *at_least, vv_error *err);
    int (*next)(struct iter *it, vv_error *err);
    void (*close)(struct iter *it);
    int (*fetch)(struct iter *it, vv_error *err); /* NULL if it never defers a value. */
};

/* Makes sure that the current cell has its value. */
static inline int iter_fetch(struct iter *it, vv_error *err) {
    return it->cell.value.ptr || it->cell.value.len == 0 ? 0 : it->ops->fetch(it, err);
}

static inline void iter_close(struct iter *it) {
    if (it) it->ops->close(it);
}

/* An iterator that merges several others. NULL if there is no memory. */
struct iter *merge_iter_new(size_t max_sources);

/* Takes the source over; add them all before the first step. A NULL source, as a constructor
 * without memory returns, makes that step fail. */
void merge_iter_add(struct iter *merge, struct iter *source);
