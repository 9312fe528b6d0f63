/* Every tree of a store, open and with its undo lock held, while no branch is made or deleted. */
#pragma once

#include "fs/history/trees.h"

struct locked_trees {
    struct fs *main_tree;
    tree_list list;
    VEC(struct fs *) open; /* In the same order. */
};

/* Hold no undo lock. Unlock them even if this fails. */
int trees_lock(struct fs *any, struct locked_trees *out, vv_error *err);
void trees_unlock(struct locked_trees *trees);
