/* A small store with a file of every kind, and all that a user might do with it once one of those
 * holds nonsense under sound checksums. */
#pragma once

#include "tests/support/mem_env.h"

/* The same each time, as a kill has left it. It has no losses and no pending erasure. */
struct env *specimen_new(void);

/* Opens, reads, checks, writes, compacts and collects. Returns the first failure, but goes on. */
int specimen_use(struct env *env);
