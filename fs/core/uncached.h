/* The ranges of a file that were written past the kernel's cache, and that the kernel has not read
 * since. The kernel drops its pages of a range before and after such a write. But a mapping may
 * fetch and dirty one in between, and writing that page back whole would undo the write. Start it
 * zeroed.
 *
 * A write arrives in pieces, in any order if it is asynchronous, and nothing tells us when it is
 * over. So a range is forgotten only once the kernel has fetched it, or has been made to drop its
 * pages there. Keeping one too long does no harm: a mapping cannot store there without a fetch. */
#pragma once

#include "base/vec.h"
#include "fs/core/chunks.h"

enum {
    UNCACHED_MAX_SPANS = 4096 /* Any more are due for eviction. */
};

struct uncached {
    VEC(struct span) spans; /* Oldest first. No two touch. */
    struct span evicting;   /* Empty again if any of it is written meanwhile. */
};

/* Makes room for one call of the two that follow. Returns false if there is no memory. */
bool uncached_reserve(struct uncached *u);
void uncached_add(struct uncached *u, struct span written);
void uncached_remove(struct uncached *u, struct span seen);

/* Gives the oldest range if there are too many, or else an empty one. Have the kernel drop its
 * pages there before ending the eviction. */
struct span uncached_begin_eviction(struct uncached *u);
void uncached_end_eviction(struct uncached *u);

static inline bool uncached_has_too_many(const struct uncached *u) {
    return u->spans.len > UNCACHED_MAX_SPANS;
}

void uncached_clear(struct uncached *u); /* Frees its memory too. */

/* The first range of `whole` that has none of those bytes. Empty if there is none. */
struct span uncached_first_outside(const struct uncached *u, struct span whole);
