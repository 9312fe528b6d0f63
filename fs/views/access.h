/* Who may read which part of the past. A user may if the permissions allowed it then, and still do
 * now.
 *
 * "Now" follows both the path and the inode. So closing a directory closes what was deleted from
 * it, and neither moving a file nor replacing it leaves its past more open than its present. What a
 * branch has inherited is the past of the trees above it, so what has been closed in any of those
 * since the fork is closed in the branch too. Errors are as in fs.h, and a refusal is -EACCES. */
#pragma once

#include <unistd.h>

#include "fs/views/node.h"

struct access_rules {
    struct fs *fs;
    uid_t owner;
    bool is_shared; /* Otherwise the past is for the owner and root alone. */
    /* The live directory that the caller has reached, perhaps without passing those above it; or 0.
     * access_top.h says what follows from that. */
    uint64_t top;
    bool owners_may_chmod; /* Whoever owns an inode then has every right to it. */
};

static inline bool access_has_top(const struct access_rules *rules) {
    return rules->top != 0 && rules->top != FS_ROOT_ID;
}

/* The owner and root pass our checks. The kernel still applies the modes that it is shown. */
static inline bool access_is_unlimited(const struct access_rules *rules, struct caller caller) {
    return caller.uid == rules->owner || caller.uid == 0;
}

/* By its owner, group and mode alone. */
bool access_mode_permits(struct caller caller, const struct fs_attr *attr, int rights);

/* By its ACL too. Returns 1 or 0, or a negative errno. */
int access_permits(struct fs *fs, struct caller caller, const struct fs_attr *attr, int64_t as_of,
                   int rights);

/* Returns whether a live directory is the top or below it, and the caller may search each one from
 * the top down to and with it; or a negative errno. */
int access_can_reach(const struct access_rules *rules, struct caller caller, uint64_t dir);

/* `rights` are R_OK and X_OK, or F_OK for just the search of each directory on the way. The path is
 * as in fs/history/paths.h. */
int access_check_path(const struct access_rules *rules, struct caller caller, const char *path,
                      int64_t as_of, int rights);

/* The same, by any of the paths that an inode had. */
int access_check_inode(const struct access_rules *rules, struct caller caller, struct fs_ref file,
                       int rights);

/* Returns 1 and the attributes that it had at the fork, if the tree is a branch and has inherited
 * the inode; or else 0. */
int access_find_inherited(struct fs *tree, uint64_t id, struct fs_attr *out);

/* For a live inode of a branch, to which the kernel has applied its permissions. */
int access_check_inherited(const struct access_rules *rules, struct caller caller, uint64_t id,
                           int rights);

/* The mode of .snapshots and of the directories of .versions, but for the right to write. */
static inline uint32_t access_directory_mode(const struct access_rules *rules) {
    const uint32_t others = S_IRGRP | S_IXGRP | S_IROTH | S_IXOTH;
    return S_IFDIR | S_IRUSR | S_IXUSR | (rules->is_shared ? others : 0);
}
