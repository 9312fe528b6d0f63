/* Which of a restore's --exclude globs match anything. */
#pragma once

#include "fs/core/rows.h"
#include "fs/history/exclude_globs.h"

/* Marks the globs that match something below a directory. Reads no more of the tree than could
 * hold a match for one that is still unmarked. */
int excludes_find(struct excludes *e, const struct rows *rows, struct fs_ref dir, vv_error *err);
