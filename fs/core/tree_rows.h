/* The rows of a tree that is known only by its name. */
#pragma once

#include "fs/core/branch_rows.h"

/* As rows_find. The main tree's name is NULL or empty. -ENOENT if there is no such branch. */
static inline int tree_rows_find(struct varve *db, const char *branch, struct rows *out,
                                 vv_error *err) {
    const int found = rows_find(db, out, err);
    if (found < 0 || !branch || !*branch) return found;
    return branch_rows_find(out, branch, out, err) < 0 ? vv_error_code(err) : 1;
}
