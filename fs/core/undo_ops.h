/* The changes that restore, undo and purge make, and no system call does. Those without a vv_error
 * fail as in fs.h. */
#pragma once

#include "fs/core/directory.h"

/* These two take and release the lock that lets one of them run at a time. The rest of
 * this file, and staged_copy.h, may be used only between them. */
void undo_ops_begin(struct fs *fs);
void undo_ops_end(struct fs *fs);

/* Returns once every change that held the inode's lock is over. */
void undo_ops_wait_for(struct fs *fs, uint64_t id);

bool undo_ops_is_open(struct fs *fs, uint64_t id);

/* Deletes an inode that has no name even though it is open, and drops its buffered writes. From
 * then on it is -ESTALE. Returns whether there was anything to delete, or an error. */
int undo_ops_evict(struct fs *fs, uint64_t id, vv_error *err);

enum undo_source {
    UNDO_SOURCE_STAGED, /* The top of a staged copy gets its first name. */
    UNDO_SOURCE_LINK,   /* A file gets one more. */
};

/* What a change expects to find. The functions below check and change under one lock. They
 * fail with -ECANCELED if they find anything else, and with -ETXTBSY rather than take a name from a
 * file that is open for writing. */
struct undo_expectation {
    struct fs_attr attr;  /* Its id is 0 for a free name. */
    bool may_be_relinked; /* Its other names may have come or gone, which moves the ctime. */
    bool is_forced;       /* The same inode will do, however it has changed and whoever has it. */
    bool must_be_closed;  /* A reader counts as a writer does. */
};

/* Puts an inode at a name, in place of anything but a directory. */
int undo_ops_install(struct fs *fs, struct fs_name name, const struct undo_expectation *expected,
                     uint64_t id, enum undo_source source);

int undo_ops_remove(struct fs *fs, struct fs_name name, const struct undo_expectation *expected);

enum undo_move_flag {
    UNDO_MOVE_TOUCHES = 1 << 0,
    UNDO_MOVE_WITHIN_QUOTAS = 1 << 1, /* They bind it as they do a rename. */
};

/* Renames the inode `id`, whatever its attributes are by now, to a name that must be free. */
int undo_ops_move(struct fs *fs, struct fs_name from, struct fs_name to, uint64_t id,
                  unsigned flags);

struct undo_attributes {
    uint32_t mode;
    uint32_t uid;
    uint32_t gid;
    vv_slice xattrs; /* As in xattr_list.h. */
    struct timespec atime;
    struct timespec mtime;
};

static inline struct undo_attributes undo_attributes_of(const struct fs_attr *a, vv_slice xattrs) {
    return (struct undo_attributes){a->mode, a->uid, a->gid, xattrs, a->atime, a->mtime};
}

/* -ESTALE if that would turn history on or off. */
int undo_ops_set_attributes(struct fs *fs, const struct undo_expectation *expected,
                            const struct undo_attributes *wanted, bool with_times);
