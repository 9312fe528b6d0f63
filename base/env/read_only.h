/* Another env, which it never changes. Making or replacing an object is -EROFS. Removing and
 * syncing do nothing, so that recovery runs as usual. */
#ifndef VARVE_BASE_ENV_READ_ONLY_H
#define VARVE_BASE_ENV_READ_ONLY_H

#include "base/env/env.h"

/* Borrows `inner` until it is destroyed. NULL if there is no memory. */
struct env *env_read_only_new(struct env *inner);

/* Carries out the removals and syncs that it has skipped, and from then on passes every call on.
 * Other threads may be using it. */
int env_read_only_lift(struct env *env, vv_error *err);

/* For other envs that make no objects. The first three fail with -EROFS. */
int env_read_only_refuse(vv_error *err);
int env_read_only_create(struct env *env, const char *name, struct env_file **out, vv_error *err);
int env_read_only_resume(struct env *env, const char *name, uint64_t size, struct env_file **out,
                         vv_error *err);
/* Always room to grow, so that a commit is refused as read-only and not for a lack of space. */
enum env_room env_read_only_room(struct env *env);

#endif
