/* For how long an inode's permissions have stayed the same. paths.h has the conventions. */
#pragma once

#include "fs/history/paths.h"

/* Whether nothing but their ACLs could make the two grant different rights. */
static inline bool same_permissions(const struct fs_attr *a, const struct fs_attr *b) {
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
           !((a->known_xattrs ^ b->known_xattrs) & FS_HAS_ACCESS_ACL);
}

/* Returns 1 and a period around the inode's time in which its mode, owner, group and ACL did not
 * change, as known at `now`, which the caller pins. Every change of a directory's entries adds a
 * cell to go through, so this returns 0 if it would take more than `max_cells`. */
int permissions_find_period(const struct rows *rows, struct fs_ref inode, int64_t now,
                            uint64_t max_cells, struct period *out, vv_error *err);
