/* Deletes inodes that have lost their last name, once nothing can reach them. A failure that is
 * not returned is logged: the orphan stays listed in the store, and the next fs_open tries again.
 */
#pragma once

#include "fs/core/inode.h"

/* Deletes the locked inode if it is an orphan that is closed and that the kernel has forgotten.
 * Returns whether it did. */
bool orphan_collect_if_unused(struct fs *fs, struct inode *inode);

/* Deletes the locked orphan even if it is open, and drops its buffered writes. */
int orphan_delete(struct fs *fs, struct inode *inode, vv_error *err);

/* Deletes an orphan that nobody uses. If it is the top of a staged copy, all below it goes too. */
int orphan_delete_tree(struct fs *fs, uint64_t id, vv_error *err);

/* Deletes every orphan. No inode may be in use. */
void orphans_collect_all(struct fs *fs);
