/* Removes a tree from the present, a name at a time, as rm -r would. */
#ifndef VARVE_FS_UNDO_REMOVAL_H
#define VARVE_FS_UNDO_REMOVAL_H

#include "fs/undo/plan.h"
#include "fs/undo/walk.h"

struct removal {
    struct walk *walk;
    bool is_dry_run;
    struct plan_delegate delegate;
    /* Hears of each inode before it goes, with the walk at it. An error ends the removal. */
    int (*visit)(void *context, const struct fs_attr *inode, vv_error *err);
    void *context;
};

/* The walk is at a name in `dir` that leads to `inode`. The root, whose dir is 0, is only emptied.
 * Returns 1 if all of it has gone, or 0 if another program or a mount point was in the way. */
int removal_run(const struct removal *removal, uint64_t dir, const struct fs_attr *inode,
                vv_error *err);

#endif
