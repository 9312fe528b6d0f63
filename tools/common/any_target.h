/* A TARGET that may also be any path in a mount, or in a branch. */
#pragma once

#include "tools/common/user_path.h"

/* out->path is "" for a store or a mount's root. Whether there is a store shows when it is asked.
 */
int any_target_resolve(const char *path, struct user_path *out, vv_error *err);
