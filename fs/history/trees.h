/* The main tree and every branch, for work that has to reach them all. */
#pragma once

#include "base/vec.h"
#include "fs/history/paths.h"

struct stored_tree {
    const char *name; /* NULL for the main tree. It lasts as long as the store is open. */
    struct rows rows;
    int64_t forked; /* 0 for the main tree. Cells up to this time are an ancestor's. */
    size_t parent;  /* Its place in the list. */
    unsigned depth;
};

/* The main tree comes first, and each branch after its parent. */
typedef VEC(struct stored_tree) tree_list;

/* Fills an empty list. A branch may be deleted at any moment, unless the caller prevents that, and
 * reading it then fails. */
int trees_list(const struct rows *any, tree_list *out, vv_error *err);

bool tree_is_deleted(const struct stored_tree *tree);

int64_t tree_forked(const struct rows *rows); /* As in struct stored_tree. */

/* The times at which the tree has had cells of its own. */
static inline struct period tree_own_times(const struct stored_tree *tree) {
    return (struct period){tree->forked + 1, VARVE_FOREVER};
}

/* Sets *out to the string by which the root of a mount leads to a path of the tree. */
int tree_get_mount_path(const struct stored_tree *tree, const char *path, struct buf *out,
                        vv_error *err);
