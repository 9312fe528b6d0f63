/* The memory of all the memstores that fill, and are flushed, together. Handles are counted. */
#ifndef VARVE_REGION_MEMSTORE_GENERATION_H
#define VARVE_REGION_MEMSTORE_GENERATION_H

#include <stdatomic.h>

#include "base/arena.h"

struct generation {
    _Atomic uint32_t holders;
    struct arena arena;
    uint64_t logged_bytes;
    _Atomic uint64_t referenced_bytes; /* As in a sorted file's summary. */
    int64_t through;                   /* Once frozen: its last commit. */
    uint64_t log_boundary;             /* Once frozen: its records lie before this one. */
};

struct generation *generation_new(void); /* NULL if there is no memory. */
struct generation *generation_hold(struct generation *g);
void generation_release(struct generation *g); /* Accepts NULL. */

#endif
