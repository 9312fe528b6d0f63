/* The changes that restore and purge make, and no system call does. Those without a vv_error fail
 * as in fs.h. */
#pragma once

#include "fs/core/directory.h"

/* These two take and release the lock that lets one restore or purge run at a time. The rest of
 * this file, and staged_copy.h, may be used only between them. */
void undo_ops_begin(struct fs *fs);
void undo_ops_end(struct fs *fs);

/* Returns once every change that held the inode's lock is over. */
void undo_ops_wait_for(struct fs *fs, uint64_t id);

/* Deletes an inode that has no name even though it is open, and drops its buffered writes. From
 * then on it is -ESTALE. Returns whether there was anything to delete, or an error. */
int undo_ops_evict(struct fs *fs, uint64_t id, vv_error *err);

enum undo_source {
    UNDO_SOURCE_STAGED, /* The top of a staged copy gets its first name. */
    UNDO_SOURCE_LINK,   /* A file gets one more. */
};

/* What a change expects to find. The three functions below check and change under one lock. They
 * fail with -ECANCELED if they find anything else, and with -ETXTBSY rather than take a name from a
 * file that is open for writing. */
struct undo_expectation {
    struct fs_attr attr;  /* Its id is 0 for a free name. */
    bool may_be_relinked; /* Its other names may have come or gone, which moves the ctime. */
    bool is_forced;       /* The same inode will do, however it has changed and whoever has it. */
};

/* Puts an inode at a name, in place of anything but a directory. */
int undo_ops_install(struct fs *fs, struct fs_name name, const struct undo_expectation *expected,
                     uint64_t id, enum undo_source source);

int undo_ops_remove(struct fs *fs, struct fs_name name, const struct undo_expectation *expected);

/* Gives an inode the mode, owner and xattrs of one of the past, which the caller pins. -ESTALE if
 * only one of them has turned history off. */
int undo_ops_set_attributes(struct fs *fs, const struct undo_expectation *expected,
                            struct fs_ref source, bool with_times);
