/* A family's newest cells, in memory. One thread adds while any number read. A reader must keep to
 * times whose batches have been added whole. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "region/cell/gc_rules.h"
#include "region/cell/iter.h"

struct memstore;

/* Lives as long as the arena. NULL if there is no memory. */
struct memstore *memstore_new(struct arena *arena);

/* Copies the cell. Cells come in order of commit, and among those with one time the later wins. The
 * GC rules are those that held at its commit. */
int memstore_add(struct memstore *m, const struct cell *cell, const struct gc_rules *gc_rules,
                 vv_error *err);

/* False if it is NULL, or certainly has no cell in the scope. */
bool memstore_is_in_scope(const struct memstore *m, const struct iter_scope *scope);

/* The last row before an end, which may be open. Empty if there is none. */
vv_slice memstore_row_before(const struct memstore *m, vv_slice end_row);

/* NULL if there is no memory. */
struct iter *memstore_iter(const struct memstore *m, struct iter_scope *scope);

/* The memory of all the memstores that fill up, and are flushed, together. Reference-counted. */
struct generation {
    _Atomic uint32_t holders;
    struct arena arena;
    uint64_t logged_bytes;
    _Atomic uint64_t referenced_bytes; /* As in a sorted file's summary. */
    int64_t through;                   /* Once it is frozen for a flush: its last commit. */
    uint64_t log_boundary; /* Likewise: its records lie before this boundary of the log. */
};

struct generation *generation_new(void); /* NULL if there is no memory. */
struct generation *generation_hold(struct generation *g);
void generation_release(struct generation *g); /* Accepts NULL. */
