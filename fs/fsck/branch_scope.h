/* How much of a branch has to be checked. At its fork it was its parent, whose past is checked
 * anyway. So while that is sound, only what the branch has changed can be wrong. */
#pragma once

#include "fs/history/id_set.h"
#include "fs/history/trees.h"

/* Fills an empty set with the inodes that have changed up to `as_of`, and both ends of each name
 * that has. Returns 1, or 0 if damage hides which they are. */
int branch_scope_find(const struct stored_tree *branch, int64_t as_of, struct id_set *out,
                      vv_error *err);
