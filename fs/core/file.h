/* What the operations on regular files share. */
#pragma once

#include "fs/core/chunks.h"
#include "fs/core/inode.h"

/* These two refuse anything but a regular file. */
int file_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out);
int file_lock(struct fs *fs, uint64_t id, struct inode **out);

static inline bool file_has_holes(const struct fs_attr *attr) {
    return attr->pages < pages_for(attr->size);
}

static inline bool file_can_hold(uint64_t offset, uint64_t len) {
    return offset <= FS_MAX_SIZE && len <= FS_MAX_SIZE - offset;
}

/* Whether a write at that offset goes on filling a file that was emptied to be saved. A quota
 * whose history is full still allows that. */
bool file_continues_save(const struct inode *inode, uint64_t offset);
