/* The machine's own clocks and randomness, for the back ends of env.h. `env` may be NULL. */
#pragma once

#include "base/env/env.h"

int64_t env_system_wall_ns(struct env *env);
int64_t env_system_steady_ns(struct env *env);
int64_t env_system_asleep_ns(struct env *env);
uint64_t env_system_boot_id(struct env *env);
void env_system_random(struct env *env, void *out, size_t len);

/* Random, and not 0. */
uint64_t env_system_new_id(void);
