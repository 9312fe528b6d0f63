/* What each clone has changed, and what it costs. */
#pragma once

#include "base/error.h"

struct clone_size {
    const char *table;
    /* The keys and values that it has written and still shows, before compression and
     * deduplication. */
    uint64_t changed_bytes;
    /* About what a collection would free on the disk if it were gone with its past: its own cells,
     * and those that are kept only for its fork time. */
    uint64_t exclusive_bytes;
};

/* A non-zero result ends the visit and is returned. */
typedef int clone_size_visitor(void *context, const struct clone_size *size);

/* Visits the living clones, oldest first. If there are any, it reads all the store's cells, once
 * for all of them. Not for a handle that goes through a mount. */
int clone_sizes_visit(struct varve *db, clone_size_visitor *visit, void *context, vv_error *err);
