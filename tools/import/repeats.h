/* Counts the keys that come too often, in bounded memory however many there are. Keys are told
 * apart by 85 bits of a hash, which wait in temporary files. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/slice.h"

enum {
    REPEATS_PARTS = 32
};

/* Start it zeroed. */
struct repeats {
    struct repeats_part {
        FILE *file;
        uint64_t count;
    } parts[REPEATS_PARTS];
};

struct repeat_count {
    uint64_t count;         /* How often a key came more often than is allowed. */
    uint64_t line;          /* Where that first happened, */
    uint64_t original_line; /* and where that key first came. */
    uint64_t unlike_line;   /* Unless 0, the same two for a key that came with different tags. */
    uint64_t unlike_original_line;
};

/* Lines start at 1 and never go back. `allowed` is from 1 to VARVE_MAX_VERSIONS, and the same
 * for equal keys. */
int repeats_add(struct repeats *r, vv_slice key, uint32_t tag, uint32_t allowed, uint64_t line,
                vv_error *err);
int repeats_count(struct repeats *r, struct repeat_count *out, vv_error *err);
void repeats_free(struct repeats *r); /* Leaves it zeroed. */
