/* Turns one family's stored cells into the cells that a query sees. */
#pragma once

#include "region/cell/iter.h"
#include "region/cell/lifespans.h"

struct qualifier_list {
    const vv_slice *at; /* In order. */
    size_t count;
};

struct reader_plan {
    struct iter_scope scope;
    vv_slice from_row;
    vv_slice from_qualifier;
    vv_slice to_qualifier;
    struct qualifier_list chosen; /* Unless it is empty, only these columns of that range. */
    int64_t min_version;
    int64_t max_version;
    uint32_t versions;
    int64_t expiry_time; /* What a ttl is measured against; not before scope.as_of. */
    int64_t forked;      /* In a clone, its fork time; else 0. */
};

struct reader {
    struct iter *source; /* Its current cell is the reader's result. */
    int64_t died;        /* When that cell died, with ITER_UP_TO. The rest is private. */
    struct reader_plan *plan;
    struct lifespans lifespans;
    struct buf target;
    uint32_t versions_taken;
    bool started;
};

/* Takes the source over, and borrows the rest. */
void reader_init(struct reader *r, struct iter *source, const struct gc_rules *gc_rules,
                 struct reader_plan *plan);
void reader_free(struct reader *r);

/* Returns 1 with a put in r->source->cell, or 0 at the end. With ITER_UP_TO that is every put, also
 * one that was never visible; with ITER_CHANGED, any one cell of each row. */
int reader_next(struct reader *r, vv_error *err);
