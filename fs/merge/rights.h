/* Whether those who have changed a branch could make the same change in its parent now. Users are
 * those of the actors, and their groups those of the system's user database. Whoever owns an inode
 * has every right to it, since they could give themselves that. */
#pragma once

#include "fs/merge/branch_changes.h"

struct rights { /* Set the first four, and zero the rest. */
    const struct rows *branch;
    struct fs *parent;
    int64_t present; /* Of the parent. The caller pins it, and the branch's. */
    struct who_matcher *actors;

    VEC(struct writer *) writers;
    struct id_map reachable; /* From a user and a directory to the answer, plus 1. */
};

void rights_free(struct rights *r);

/* What a change comes to in the parent. */
struct effect {
    uint64_t file;      /* The counterpart, or 0. */
    uint64_t from_dir;  /* Which holds that or, without it, the file that a new link leads to. */
    uint64_t to_dir;    /* Which is to get the name; or the nearest above that exists; or 0. */
    bool is_in_new_dir; /* Its directory is a change of its own, so `to_dir` is only passed. */
};

/* Returns whether all of them could. */
int rights_allow(struct rights *r, const struct branch_change *change, const struct effect *effect,
                 vv_error *err);
