/* A TARGET that may also be any path in a mount, or in a branch. */
#pragma once

#include "tools/common/user_path.h"

/* out->path is "" for a store or the root of a tree. Whether there is a store shows when it is
 * asked.
 */
int any_target_resolve(const char *path, struct user_path *out, vv_error *err);

/* Whether it is a bind mount of less than a whole tree. */
bool any_target_is_subfolder(const struct target *target);

/* What a message should call all of the target: its mount point, unless that shows only a part. */
const char *any_target_whole(const struct target *target);

/* For a command that takes a mount away, and so must be given the mount point itself. */
int any_target_fail_not_mount_point(const char *dir, vv_error *err);
