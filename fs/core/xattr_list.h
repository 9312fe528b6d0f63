/* All of an inode's extended attributes in one string of bytes, in order of name, so that equal
 * sets are equal strings. */
#pragma once

#include "base/cursor.h"
#include "fs/core/rows.h"

struct xattr {
    const char *name;
    vv_slice value;
};

/* Replaces *out with those of the inode at that time, which the caller pins. */
int xattr_list_read(const struct rows *rows, const struct fs_attr *inode, int64_t as_of,
                    struct buf *out, vv_error *err);

void xattr_list_add(struct buf *list, struct xattr xattr);

/* Borrows from the list. The name is NULL at its end. */
struct xattr xattr_list_next(struct cursor *list);

/* Gives them to an inode that has none, and counts them in *inode. An access ACL is made to agree
 * with the mode. */
int xattr_list_put(const struct rows *rows, struct varve_batch *batch, struct fs_attr *inode,
                   vv_slice list, vv_error *err);
