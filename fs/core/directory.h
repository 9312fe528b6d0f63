/* Finds names, and locks the inodes behind them for a change. */
#pragma once

#include "fs/core/inode.h"

struct locked_name {
    struct fs_name name;
    struct inode *dir;
    struct inode *inode; /* NULL if the name is free. */
};

/* Fills in and locks the inodes of one or two names. Refuses a name that cannot be changed, or
 * whose directory is none or has been removed. */
int directory_lock_names(struct fs *fs, struct locked_name *names, size_t count,
                         struct inode_set *held);

/* The same for one name, and locks the inode `other_id` too. */
int directory_lock_name_with(struct fs *fs, struct locked_name *name, uint64_t other_id,
                             struct inode_set *held);

/* The same for a name that must be free, or else -EEXIST. `other_id` may be 0. */
int directory_lock_free_name(struct fs *fs, struct fs_name name, uint64_t other_id,
                             struct inode_set *held);

/* Does an unlink or rmdir of a name that has been locked. */
int directory_remove_locked(struct fs *fs, const struct locked_name *name, bool expects_directory);

/* Whether it is a directory that has not been removed. NULL is -ESTALE. */
int directory_check_usable(const struct inode *dir);

/* Returns 0 if rmdir, or else unlink, may remove the inode; otherwise the errno. */
int directory_check_removal(const struct fs_attr *victim, bool expects_directory);

/* Whether the inode may get another name in the directory. */
int directory_check_link(const struct fs_attr *dir, const struct fs_attr *inode);

/* Whether the directory has room for another subdirectory's "..". */
int directory_check_subdirectory(const struct fs_attr *dir);

/* ---- Blocking names ---- */

/* While a purge erases the rows of some names, changes to those names must wait: the erasure would
 * take a new entry along with the old ones. The functions above do that waiting. */

/* Any thread calls it, with the name's directory locked. */
typedef bool name_filter(const void *context, struct fs_name name);

struct blocked_names {
    pthread_mutex_t mu;
    pthread_cond_t unblocked;
    name_filter *_Atomic filter; /* NULL while no name is blocked. */
    const void *context;
};

/* Blocks the names that `filter` accepts, or with NULL unblocks them. A change that is under way
 * may still finish; undo_ops_wait_for on its directory waits for that. */
void directory_block_names(struct fs *fs, name_filter *filter, const void *context);

bool directory_is_name_blocked(struct fs *fs, struct fs_name name);
