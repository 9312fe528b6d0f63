/* Deletes inodes that have lost their last name, once nothing can reach them. A failure that is
 * not returned is logged: the orphan stays listed in the store, and the next fs_open tries again.
 */
#ifndef VARVE_FS_CORE_ORPHANS_H
#define VARVE_FS_CORE_ORPHANS_H

#include "fs/core/inode.h"

/* Returns whether the locked inode was an orphan, forgotten and closed. */
bool orphan_collect_if_unused(struct fs *fs, struct inode *inode);

/* Deletes the locked orphan even if it is open, and drops its gathered writes. */
int orphan_delete(struct fs *fs, struct inode *inode, vv_error *err);

/* Deletes an orphan that nobody uses, with all that it holds if it is the top of a draft. */
int orphan_delete_tree(struct fs *fs, uint64_t id, vv_error *err);

/* For when no inode is in use. */
void orphans_collect_all(struct fs *fs);

#endif
