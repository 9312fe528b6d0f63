/* Whether two inodes, or one at two times, are alike. The caller pins the times, neither of which
 * may be VARVE_PRESENT. Both inodes must keep history. Each function returns 1 for yes, 0 for no,
 * or an error. */
#pragma once

#include "fs/core/rows.h"

struct inode_version {
    struct fs_attr attr;
    int64_t as_of;
};

/* Compares the type, and the bytes, target or device. A hole is like zeros. Reads only the chunks
 * that are stored differently. Directories are all alike. */
int history_same_content(const struct rows *rows, const struct inode_version *a,
                         const struct inode_version *b, vv_error *err);

/* The same for inodes of two trees. */
int history_same_content_in(const struct rows *a_rows, const struct inode_version *a,
                            const struct rows *b_rows, const struct inode_version *b,
                            vv_error *err);

/* Compares permissions, owner, group and extended attributes. */
int history_same_attributes(const struct rows *rows, const struct inode_version *a,
                            const struct inode_version *b, vv_error *err);

static inline bool same_mode_and_owner(const struct fs_attr *a, const struct fs_attr *b) {
    return !((a->mode ^ b->mode) & ALLPERMS) && a->uid == b->uid && a->gid == b->gid;
}

static inline bool same_mtime(const struct fs_attr *a, const struct fs_attr *b) {
    return same_timespec(a->mtime, b->mtime);
}

/* Every change sets the ctime, to the nanosecond. This spares most of a large tree any scan. */
static inline bool history_is_untouched(const struct fs_attr *a, const struct fs_attr *b) {
    return a->id == b->id && same_timespec(a->ctime, b->ctime) && a->size == b->size &&
           same_timespec(a->mtime, b->mtime);
}

/* How far an inode of the present matches one of the past, and so how much a restore must do. */
enum similarity {
    SIMILAR_NOTHING,
    SIMILAR_CONTENT,       /* Holes too. Directories all have the same. */
    SIMILAR_BUT_FOR_TIMES, /* Mode, owner and xattrs as well. */
    SIMILAR_WHOLLY,
};

/* Returns a similarity or an error. The caller pins both times. `inode` need not exist at its
 * time. */
int history_similarity(const struct rows *rows, struct fs_ref inode,
                       const struct inode_version *original, vv_error *err);
