/* Makes the same random system calls in a mount and in an ordinary directory, and fails the test
 * when their results differ. */
#pragma once

#include "tests/support/rng.h"

struct twins;

/* Both directories must hold the same. VARVE_TRACE=1 prints every call. */
struct twins *twins_open(const char *mount, const char *ordinary, struct rng rng);

/* Returns how many calls succeeded. */
uint64_t twins_close(struct twins *t);

void twins_step(struct twins *t);

/* Closes a duplicate of each open file, after which a view of this moment must hold its writes. */
void twins_flush(struct twins *t);
