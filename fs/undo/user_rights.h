/* What a user could do by hand, through the mount. A restore or an undo for that user does no more.
 * docs/reference/sharing.md has the rules.
 *
 * A NULL user is the mount's owner or root, and may do anything. The questions return 1 for yes, 0
 * for no, or an error. Those about changes go by the live tree. */
#pragma once

#include "base/vec.h"
#include "fs/history/compare.h"

struct access_cache;
struct access_rules;
struct caller;
struct step;

struct user_rights {
    struct fs *fs;
    uid_t uid;
    gid_t gid;       /* Of what the user makes. */
    const char *top; /* Nothing outside this directory exists for the user. */
    VEC(uint64_t)
    covered; /* Inodes on which the user has other mounts, and so can change nothing. */
    const struct caller *caller;
    const struct access_rules *rules; /* With `owners_may_chmod`. */
    struct access_cache *cache;       /* Of those. It is for the planner's thread alone. */
};

static inline bool user_owns(const struct user_rights *user, const struct fs_attr *attr) {
    return !user || attr->uid == user->uid;
}

bool user_is_member(const struct user_rights *user, gid_t group);

/* ---- One inode ---- */

static inline bool is_setgid_program(const struct fs_attr *attr) {
    return attr->mode & S_ISGID && attr->mode & S_IXGRP;
}

static inline bool is_device(const struct fs_attr *attr) {
    return S_ISCHR(attr->mode) || S_ISBLK(attr->mode);
}

/* As access_permits. But whoever owns an inode has every right to it, since they could chmod it. */
int owner_or_mode_permits(struct fs *fs, const struct caller *caller,
                          const struct inode_version *inode, int rights);

/* Likewise, whether a directory lets the caller add a name, or take one from `victim` if that is
 * not NULL. */
int directory_permits_change(struct fs *fs, const struct caller *caller,
                             const struct inode_version *dir, const struct fs_attr *victim);

/* ---- Reading ---- */

/* `rights` are as for access_check_path. A path that leads nowhere is no refusal. */
int user_may_access(const struct user_rights *user, const char *path, int64_t as_of, int rights,
                    vv_error *err);

/* Whether cp could read a file, or list and search a directory, and make its like. The caller pins
 * the time, which only for a directory may be VARVE_PRESENT. */
int user_may_copy(const struct user_rights *user, const struct inode_version *inode, vv_error *err);

/* Whether some name of a live file is within the user's reach. */
int user_may_reach(const struct user_rights *user, uint64_t id, vv_error *err);

/* ---- Changing ---- */

/* `victim` is what loses its name in the directory, or NULL. */
int user_may_change_name(const struct user_rights *user, uint64_t dir, const struct fs_attr *victim,
                         vv_error *err);

/* Likewise, if the victim gets no name instead. A file must not be left with only names that are
 * out of the user's reach: that would close its past to them, and they could not undo the step. */
int user_may_unlink(const struct user_rights *user, uint64_t dir, const struct fs_attr *victim,
                    vv_error *err);

/* As with fs.protected_hardlinks, whatever that is set to; and only where the user could remove the
 * link again. `dir` is 0 for a directory of a staged copy. */
int user_may_link(const struct user_rights *user, uint64_t id, uint64_t dir, vv_error *err);

int user_may_write(const struct user_rights *user, const struct fs_attr *inode, vv_error *err);

enum write_method {
    WRITE_DENIED,
    WRITE_REPLACE,   /* A copy of the user's takes the name. */
    WRITE_OVERWRITE, /* The file gets the content, and keeps its owner. */
};

/* Returns how a name can be given the original, or an error. `present` is NULL for a free name. */
int user_choose_write(const struct user_rights *user, uint64_t dir, const struct fs_attr *present,
                      const struct fs_attr *original, vv_error *err);

/* Just before a step is taken. Returns 0, or an errno as in fs.h: -EACCES or -EDQUOT for a refusal.
 * Takes from the step what the user may not do, if the rest is of use without it. */
int user_check_step(const struct user_rights *user, struct step *step);
