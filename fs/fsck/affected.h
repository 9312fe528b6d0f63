/* From rows to inodes to paths. It reads through whatever damage has spared, so a path that cannot
 * be found is left out. A path is the one that the name had when its times ended. */
#ifndef VARVE_FS_FSCK_AFFECTED_H
#define VARVE_FS_FSCK_AFFECTED_H

#include "fs/fsck/pass.h"

/* Gives the path of one name; or, for a directory of 0, every path of the inode. */
int affected_by_problem(const struct rows *rows, const struct problem *problem, struct fs_name name,
                        const struct fsck_listener *listener, vv_error *err);

/* For lost cells, or a lost blob, of one of the filesystem's two tables. */
int affected_by_loss(const struct rows *rows, const struct loss *loss, bool is_scratch,
                     const struct fsck_listener *listener, vv_error *err);

#endif
