/* Finds the problems of a tree, in one scan of its table and memory that does not grow with it. */
#pragma once

#include "fs/fsck/inode_counts.h"

/* Called for each inode of the present, after its problems have been noted, except those of single
 * names. It gets the pass's context. */
typedef int inode_summary_visitor(void *context, const struct inode_summary *summary,
                                  bool is_orphan, vv_error *err);

/* Raises *highest_id to any that it meets, less FS_NO_HISTORY_BIT. `visit` may be NULL. */
int inode_scan_all(const struct pass *p, inode_summary_visitor *visit, uint64_t *highest_id,
                   vv_error *err);

/* Of the present, or of a past in which its attributes do not change. Notes no problems. */
int inode_scan_one(const struct pass *p, uint64_t id, struct inode_summary *out, vv_error *err);
