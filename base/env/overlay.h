/* Another env, with every change kept in memory instead. On it a store can recover and flush
 * without being written to. For one thread at a time. */
#ifndef VARVE_BASE_ENV_OVERLAY_H
#define VARVE_BASE_ENV_OVERLAY_H

#include "base/env/env.h"

/* Borrows `lower` until it is destroyed. NULL if there is no memory. */
struct env *env_overlay_new(struct env *lower);

#endif
