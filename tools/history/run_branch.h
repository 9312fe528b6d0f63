/* `varve run --branch`: moves this process to a mount namespace of its own, in which a branch is
 * where the project was. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct run_branch {
    const char *name;
    char project[PATH_MAX]; /* The mount point that the branch covers. */
    char root[PATH_MAX];    /* Where the branch is outside the namespace. */
};

/* Makes the branch if need be, from the tree that the working directory is in. The working
 * directory becomes the same one in the branch. No other thread may be running. */
int run_branch_enter(const char *name, struct run_branch *out, vv_error *err);
