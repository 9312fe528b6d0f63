/* Reads as in fs.h, but only what each directory has kept. One that has given the time up is
 * -ENODATA, as is all that it held, unless it is on the way to a directory that keeps more. An
 * ignored directory is empty. */
#pragma once

#include "fs/core/fs.h"

int kept_getattr(struct fs *fs, struct fs_ref file, struct fs_attr *out);
int kept_lookup(struct fs *fs, struct fs_ref dir, const char *name, struct fs_attr *out);
int kept_list(struct fs *fs, struct fs_ref dir, uint64_t cookie, fs_entry_visitor *visit,
              void *context);

/* The second half of kept_getattr, for attributes that have been read in another way. */
int kept_check_inode(struct fs *fs, struct fs_ref file, struct fs_attr *attr);
