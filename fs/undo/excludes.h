/* Which of a restore's --exclude globs match anything. */
#pragma once

#include "fs/history/compare.h"
#include "fs/history/exclude_globs.h"

/* Marks the globs that match something at or below an inode, whose `path` is relative to where they
 * start. Reads no more of the tree than could hold a match for one that is still unmarked. */
int excludes_find(struct excludes *e, const struct rows *rows, const struct inode_version *top,
                  const char *path, vv_error *err);
