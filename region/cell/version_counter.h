/* Applies a family's limit on versions. It counts how many versions of a column are visible at each
 * time, to find when a lower version is pushed out. Start it zeroed. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

struct span {
    int64_t born;
    int64_t died; /* Excluded. */
};

struct version_counter_step {
    int64_t since;
    uint32_t count;
};

struct version_counter {
    size_t admitted;
    VEC(struct span) uncounted;             /* Counting waits until the limit could be reached. */
    VEC(struct version_counter_step) steps; /* Latest first, as lower versions are mostly older. */
};

void version_counter_clear(struct version_counter *c);
void version_counter_free(struct version_counter *c);

/* Call these two for each version, from the highest down. */

/* Sets *time to the span's first moment when `limit` higher versions are visible, if it has one. */
int version_counter_find_limit(struct version_counter *c, uint32_t limit, struct span span,
                               int64_t *time, vv_error *err);

/* Counts a version as visible. */
int version_counter_add(struct version_counter *c, struct span span, vv_error *err);
