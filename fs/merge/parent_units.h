/* Answers the engine's questions about repositories and databases (fs/undo/units.h), for the merge
 * of a branch. Names have keys for their directories. Each returns 1 for yes, 0 for no, or an
 * error. */
#pragma once

#include "fs/merge/counterparts.h"

/* Whether the directory holds the name in either tree, or did at the base. */
int parent_units_holds(const struct counterparts *c, struct fs_name name, vv_error *err);

/* Whether the parent has, at the name or with NULL below the directory, something that the branch
 * has neither now nor at `base`. What an interrupted merge has done therefore does not count. The
 * cost follows the size of the unit. */
int parent_units_differ(const struct counterparts *c, struct fs_name name, int64_t base,
                        vv_error *err);
