/* Puts a branch that a mount of the main tree has in .varve/branches somewhere else too, by a bind
 * mount. Both places then have the same inodes in the kernel, and so the same caches and locks. */
#pragma once

#include "base/env/mount_table.h"
#include "fuse/kernel/options.h"

/* Returns 1, the .varve/branches of the store's mount and that mount; or 0 if this process can
 * reach none. */
int branch_bind_find_all(const char *store, char out[static PATH_MAX], struct mount_entry *host,
                         vv_error *err);

/* Returns 1 and the root of the options' branch, if a bind mount of that would do all that they
 * ask; or else 0. */
int branch_bind_find(const char *store, const struct kernel_options *options,
                     char out[static PATH_MAX], vv_error *err);

/* Returns 1, or 0 if this process may not make bind mounts. */
int branch_bind(const char *root, const char *dir, const struct kernel_options *options,
                vv_error *err);
