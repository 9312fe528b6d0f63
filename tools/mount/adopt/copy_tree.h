/* Makes a filesystem the same as a folder. */
#ifndef VARVE_TOOLS_MOUNT_ADOPT_COPY_TREE_H
#define VARVE_TOOLS_MOUNT_ADOPT_COPY_TREE_H

#include "fs/core/fs.h"
#include "tools/common/progress.h"

/* Keeps each file that is right already, so a second call takes up where the first was cut off, and
 * removes all else. Gives -ENOSPC a little before the disk is full, for its other users' sake. */
int copy_folder(struct fs *fs, const char *path, struct amount total, vv_error *err);

#endif
