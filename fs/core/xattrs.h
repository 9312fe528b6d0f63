/* The part that ACLs play in other changes. After a failure, abandon the change. */
#pragma once

#include "fs/core/change.h"

/* Narrows a new inode's mode by the directory's default ACL, which it inherits, or else by `umask`.
 */
int xattrs_inherit(struct change *c, const struct fs_attr *dir, uint32_t umask,
                   struct fs_attr *attr);

/* Makes the inode's access ACL, if it has one, agree with its new mode. */
int xattrs_follow_mode(struct change *c, const struct fs_attr *attr);

/* Adds a name to what the attributes say of an inode's xattrs. */
void xattrs_count_in(struct fs_attr *attr, const char *name);

/* Returns 0 if an attribute can have that name. */
int xattrs_check_name(const char *name);
