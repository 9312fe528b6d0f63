/* The owner, mode and extended attributes that a user can give to what a restore or an undo brings
 * back: those that `cp -p` would, but for privileges. A NULL user is as in user_rights.h. */
#pragma once

#include "fs/core/staged_copy.h"
#include "fs/core/undo_ops.h"
#include "fs/undo/user_rights.h"

enum fit {
    FIT_CHANGES = 1 << 0,    /* The inode's mode, group or xattrs are not yet the fitted ones. */
    FIT_FALLS_SHORT = 1 << 1 /* The inode is another's, who alone could set some of those wanted. */
};

/* Cuts the attributes that are wanted for a live inode down to what the user, who is not NULL, can
 * set. Their xattrs then borrow from `room`. Returns the fits, or an error. */
int user_fit_attributes(const struct user_rights *user, const struct fs_attr *present,
                        struct undo_attributes *wanted, struct buf *room, vv_error *err);

/* Just before a step is taken. -ECANCELED if it would take back somebody's change, since it was
 * planned, to an ACL or another attribute that the user cannot set. */
int user_check_kept_xattrs(const struct user_rights *user, const struct step *step);

/* Where the top of a staged copy is to go. */
struct copy_destination {
    uint64_t dir;
    const struct fs_attr *victim; /* NULL if the name is free. */
    bool overwrites;              /* As in struct step. */
    bool is_unreadable;           /* The original is a parent that the user could only search. */
};

/* staged_copy_add_edited, for a user who may copy the original. Only the top, which has no `dir`,
 * needs a destination. -EDQUOT once the copy is more than its destination has room for. */
int user_stage(const struct user_rights *user, const struct copy_destination *destination,
               struct staged_copy *copy, struct fs_attr *dir, const char *name,
               const struct staged_original *original, struct fs_attr *out, vv_error *err);
