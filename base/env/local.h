/* The storage interface on a local directory: one file an object. */
#pragma once

#include "base/env/env.h"

/* Locks the directory until ops->destroy, as dir_lock_take does. With `create`, makes it if it is
 * missing. -EBUSY if another process still has it after `lock_wait_ms`. */
int env_local_open(const char *path, bool create, uint32_t lock_wait_ms, struct env **out,
                   vv_error *err);

/* The same for a process that will only read, and so can share the lock with others that do. Any
 * change is -EROFS. */
int env_local_open_shared(const char *path, uint32_t lock_wait_ms, struct env **out, vv_error *err);

/* Likewise, but it shares only with other machines, and env_local_upgrade can let it write. */
int env_local_open_upgradable(const char *path, uint32_t lock_wait_ms, struct env **out,
                              vv_error *err);
int env_local_upgrade(struct env *env, vv_error *err);

/* On a share whose locks do not reach all machines, a reader may run beside a writer, and what it
 * reads then looks damaged. Ask this before reporting damage: it fails with -ESTALE if the objects
 * have changed since the open, and otherwise leaves `err` alone. Takes any env. */
int env_local_check_unchanged(struct env *env, vv_error *err);

/* Call once the directory is known to be a store. Clears what a killed owner left half written, and
 * leaves a note for processes that find the store busy. `purpose` may be NULL. */
int env_local_take_ownership(struct env *env, const char *purpose, vv_error *err);

/* The directory, wherever it has been moved. Borrowed. */
int env_local_directory(struct env *env);
