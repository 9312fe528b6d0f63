/* When an inode's permissions have changed. paths.h has the conventions. */
#pragma once

#include "base/vec.h"
#include "fs/history/paths.h"

/* Whether nothing but their ACLs could make the two grant different rights. */
static inline bool same_permissions(const struct fs_attr *a, const struct fs_attr *b) {
    return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid &&
           !((a->known_xattrs ^ b->known_xattrs) & FS_HAS_ACCESS_ACL);
}

/* Times in order. Nothing is known of those before the first. */
typedef VEC(int64_t) permission_changes;

/* Sets *out to the times, up to the inode's, at which its mode, owner, group or ACL changed. The
 * caller pins that time. Each change of a directory's entries adds a cell to go through, so this
 * goes back no further than `max_cells` reach. */
int permissions_list_changes(const struct rows *rows, struct fs_ref inode, uint64_t max_cells,
                             permission_changes *out, vv_error *err);

/* Returns whether the list covers the time, and if so gives the period between two changes. */
bool permissions_find_period(const permission_changes *changes, int64_t time, struct period *out);
