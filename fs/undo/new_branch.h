/* Makes a branch that shows what a view of its fork shows, and nothing that the time has lost. */
#pragma once

#include "fs/core/fs.h"

/* As fs_branch_create. In a branch of a past time, the directories that were ignored then are
 * empty, and what has been purged since is missing. -ERANGE if a directory has given the time up,
 * and -ENODATA if a file's content of that time has been discarded. */
int new_branch(struct fs *parent, const char *name, int64_t time, vv_error *err);
