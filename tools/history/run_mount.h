/* The mount on which `varve run` works, reached through fuse/kernel/run_ioctl.h. It is kept as a
 * path and opened for each call, so that a run keeps no mount busy, and outlasts a remount. */
#pragma once

#include <limits.h>

#include "fuse/kernel/run_ioctl.h"

struct run_mount {
    char dir[PATH_MAX]; /* The mount point or a branch's root; or in a sandbox, as near to it as can
                           be opened. */
};

/* Finds the mount that holds the working directory. */
int run_mount_find(struct run_mount *out, vv_error *err);

int run_mount_begin(const struct run_mount *mount, struct run_begin *begin, vv_error *err);
int run_mount_end(const struct run_mount *mount, struct run_end *end, vv_error *err);
