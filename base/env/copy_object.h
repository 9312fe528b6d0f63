/* Copies an object's bytes as they are, within an env or between two. */
#ifndef VARVE_BASE_ENV_COPY_OBJECT_H
#define VARVE_BASE_ENV_COPY_OBJECT_H

#include "base/env/env.h"

/* `to_name` must be free. The copy's bytes are durable, but not its name; after a failure there is
 * none. -ENOENT if the original is missing. */
int env_copy(struct env *from, const char *from_name, struct env *to, const char *to_name,
             vv_error *err);

/* Gives `to` the first `size` bytes of an object, of which it has `had` already, or nothing if that
 * is 0. They are durable, but a new name is not. */
int env_copy_more(struct env *from, struct env *to, const char *name, uint64_t had, uint64_t size,
                  vv_error *err);

#endif
