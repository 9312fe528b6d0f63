/* How a restore or an undo builds a file or tree out of sight: as a copy from the past, with fresh
 * ids, to which no path leads until it is whole. Its top is listed as an orphan, so the next
 * fs_open deletes what a crash leaves. */
#pragma once

#include "fs/core/fs.h"

struct staged_copy {
    /* The caller sets these three and zeroes the rest. */
    struct fs *fs;
    int64_t as_of; /* Of the originals. The caller pins it. */
    bool touches;  /* The copies get the present as their times. */

    uint64_t top; /* The first copy. */
    struct varve_batch *batch;
    size_t batch_bytes;
    uint64_t room_bytes; /* For a caller that keeps the copy within a quota. */
};

/* Copies an inode, sharing its blobs, but not a directory's entries. The copy gets `name` in `dir`,
 * which is an earlier copy whose counts this updates; or `dir` is NULL for the top. */
int staged_copy_add(struct staged_copy *copy, struct fs_attr *dir, const char *name,
                    const struct fs_attr *original, struct fs_attr *out, vv_error *err);

struct staged_original {
    const struct fs_attr *attr;
    int64_t as_of;           /* In place of the copy's. */
    const vv_slice *bytes;   /* Unless NULL, the regular file's content is this instead. */
    const vv_slice *xattrs;  /* Likewise, as in xattr_list.h. */
    const struct rows *rows; /* Unless NULL, the original is in this other tree. */
};

/* The same for the outcome of a merge, which may never have existed. */
int staged_copy_add_edited(struct staged_copy *copy, struct fs_attr *dir, const char *name,
                           const struct staged_original *original, struct fs_attr *out,
                           vv_error *err);

/* Gives an existing file, staged or not, a name in `dir`. Returns 1, or 0 if the file has gone. */
int staged_copy_link(struct staged_copy *copy, struct fs_attr *dir, const char *name, uint64_t id,
                     vv_error *err);

/* Stores the counts of a directory that has been filled. */
void staged_copy_close_directory(struct staged_copy *copy, const struct fs_attr *dir);

/* Commits what is left, so that the top is ready for undo_ops_install. */
int staged_copy_commit(struct staged_copy *copy, vv_error *err);

/* Frees the batch, and deletes the copies unless they are kept to be installed. */
void staged_copy_end(struct staged_copy *copy, bool keeps_copies);

/* Deletes the copies that were kept, given their top, if they will not be installed after all. */
void staged_copy_delete(struct fs *fs, uint64_t top);

/* Deletes the copies that a failure kept staged_copy_end from deleting. None may be in use. */
int staged_copy_delete_abandoned(struct fs *fs, vv_error *err);
