/* Which of a restore's --exclude globs match anything. */
#pragma once

#include "fs/history/exclude_globs.h"
#include "fs/undo/user_rights.h"

/* Marks the globs that match a path. Returns whether another could match below it. */
bool excludes_mark(struct excludes *e, const char *path);

/* Marks the globs that match something at or below an inode, whose `path` is relative to where they
 * start. Reads no more of the tree than could hold a match for one that is still unmarked, and none
 * that the user may not. */
int excludes_find(struct excludes *e, const struct rows *rows, const struct user_rights *user,
                  const struct inode_version *top, const char *path, vv_error *err);

/* Returns one of the user's patterns for which no glob has been found, or NULL. `texts` has the
 * pattern of each glob. */
const char *excludes_unmatched(const struct excludes *e, const char *const *texts);
