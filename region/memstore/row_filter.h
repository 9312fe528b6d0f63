/* A growing Bloom filter of a memstore's rows, which spares most gets the walk through it. One
 * thread adds while any number ask. Start it zeroed. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/arena.h"

struct row_filter {
    struct row_filter_part *_Atomic newest;
    uint32_t room; /* How many more rows that part takes. */
};

/* False if there is no memory. */
bool row_filter_add(struct row_filter *f, struct arena *arena, uint64_t hash);
bool row_filter_may_have(const struct row_filter *f, uint64_t hash);
