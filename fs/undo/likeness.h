/* How much of a restore an inode of the present needs. */
#ifndef VARVE_FS_UNDO_LIKENESS_H
#define VARVE_FS_UNDO_LIKENESS_H

#include "fs/history/compare.h"

enum similarity {
    SIMILAR_NOTHING,
    SIMILAR_CONTENT,       /* Holes too. Directories all have the same. */
    SIMILAR_BUT_FOR_TIMES, /* Mode, owner and xattrs as well. */
    SIMILAR_WHOLLY,
};

/* Returns a likeness or an error. The caller pins both times; the inode need not exist at its. */
int history_similarity(const struct rows *rows, struct fs_ref inode,
                       const struct inode_version *original, vv_error *err);

#endif
