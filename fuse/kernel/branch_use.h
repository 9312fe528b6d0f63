/* Whether anything is using a branch in .varve/branches. */
#pragma once

#include "fuse/kernel/tree.h"

/* -EBUSY names a use: an open file, a working directory or a bind mount. The kernel tells us only
 * of the first, so the others count as far as /proc shows them. Sends no request to any mount. */
int branch_use_check(struct tree *branch, vv_error *err);
