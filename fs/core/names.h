/* The part of names.c that undo_ops.c needs besides fs.h. */
#pragma once

#include "fs/core/fs.h"

struct renaming {
    struct fs_name from;
    struct fs_name to;
    enum fs_rename_mode mode;
    uint64_t id;        /* Unless 0, it fails with -ECANCELED if `from` leads to another inode. */
    bool touches;       /* The inode gets the present as its mtime. */
    bool passes_quotas; /* It counts toward them, but none refuses it. */
    const struct fs_new *whiteout; /* Unless NULL, it is made at `from`. */
};

int names_rename(struct fs *fs, const struct renaming *what);
