/* Many small allocations that are freed together. Start it zeroed. One thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct arena {
    struct arena_slab *slabs;
    uint8_t *next;
    size_t left;
    uint64_t used_bytes;
};

/* Aligned for pointers and 64-bit integers; not zeroed. NULL if there is no memory. */
void *arena_alloc(struct arena *a, size_t size);
void arena_free(struct arena *a); /* Leaves it zeroed. */
