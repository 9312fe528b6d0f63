/* Seeded random numbers: the same seed replays the same test. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct rng {
    uint64_t state;
};

/* Starts from VARVE_SEED if that is set, else from `seed`, and prints which. */
struct rng rng_for_test(uint64_t seed);

/* An independent stream, for another thread or another part of the test. */
struct rng rng_fork(struct rng *rng);

uint64_t rng_next(struct rng *rng);
uint32_t rng_below(struct rng *rng, uint64_t bound); /* 0 < bound <= 2^32. */
uint32_t rng_between(struct rng *rng, uint32_t least, uint32_t most);
bool rng_one_in(struct rng *rng, uint32_t chances);
void rng_fill(struct rng *rng, void *out, size_t len); /* With bytes that do not compress. */

#define RNG_PICK(rng, array) ((array)[rng_below(rng, VV_COUNT(array))])
