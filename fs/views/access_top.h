/* The directories above the one that a caller has reached by a bind mount or a share.
 *
 * One that has refused the caller all along is not what guards that directory from them, so it is
 * not held against them. That only holds since the directory came to be below it: otherwise moving
 * a directory in which somebody is working would open to them what had been in its new place.
 * Errors are as in fs.h. */
#pragma once

#include "base/vec.h"
#include "fs/views/node.h"

struct access_top { /* Set the first four, and zero the rest. */
    struct fs *fs;
    struct caller caller;
    uint64_t id;
    int64_t earliest; /* No question is about an earlier time. */

    bool is_loaded;
    int64_t since; /* Those that refuse the caller are excused from then on. */
    VEC(struct access_ancestor {
        uint64_t id;
        bool refuses;
    })
    ancestors;
};

void access_top_free(struct access_top *top);

/* Returns whether the directory is excused for a question about its time. */
int access_top_excuses(struct access_top *top, struct fs_ref dir);

/* Returns whether the inode is the top, or is now above it. */
int access_top_is_within(struct access_top *top, uint64_t id);
