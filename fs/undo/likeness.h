/* How much of a restore an inode of the present needs. */
#ifndef VARVE_FS_UNDO_LIKENESS_H
#define VARVE_FS_UNDO_LIKENESS_H

#include "fs/history/compare.h"

enum likeness {
    LIKE_NOTHING,
    LIKE_CONTENT,     /* Holes too. Directories all have the same. */
    LIKE_BUT_IN_TIME, /* Mode, owner and xattrs as well. */
    LIKE_WHOLLY,
};

/* Returns a likeness or an error. The caller pins both times; the inode need not exist at its. */
int likeness_of(const struct rows *rows, struct fs_ref inode, const struct past_inode *original,
                vv_error *err);

#endif
