/* Removes a tree from the present, a name at a time, as rm -r would. */
#ifndef VARVE_FUSE_UNDO_REMOVAL_H
#define VARVE_FUSE_UNDO_REMOVAL_H

#include "fuse/undo/walk.h"

enum removal_outcome {
    REMOVAL_DONE,
    REMOVAL_SPARED, /* It, or something below it, was not to go. */
    REMOVAL_RACED,  /* Another writer has changed it meanwhile. */
};

/* In the hook the walk is at the inode, and an error ends the removal. */
struct removal {
    struct walk *walk;
    bool is_dry_run;
    /* Comes before what a directory holds. Returns whether the inode is to go. */
    int (*approve)(void *context, const struct fs_attr *inode, vv_error *err);
    void *context;
};

/* The walk is at the name, which leads to `inode`. Both return a removal_outcome or an error. */
int removal_run(const struct removal *r, struct fs_name name, const struct fs_attr *inode,
                vv_error *err);
int removal_empty(const struct removal *r, uint64_t dir, vv_error *err);

#endif
