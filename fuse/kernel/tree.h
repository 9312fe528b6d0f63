/* The main tree or a branch, as one mount shows it.
 *
 * The handlers see a tree's present as view 0, whichever tree it is, so that the ids of live nodes
 * are those of fs.h. To the kernel, the present of a branch in .varve/branches is a view with a
 * number of its own. dispatch.c converts the ids in requests; replies.c, and whoever notifies the
 * kernel, convert them back. */
#pragma once

#include "fs/views/views.h"

struct mount_context;

struct tree {
    struct view view; /* Zeroed for the tree at the mount's root. */
    struct mount_context *mnt;
    struct fs *fs;
    bool is_branch;
    struct views *views;
    struct delegation *delegation; /* NULL in a mount of the past. */
};

static inline uint64_t tree_kernel_id(const struct tree *t, uint64_t id) {
    return node_view(id) == VIEW_MOUNTED ? node_id(t->view.number, id) : id;
}

/* For a node of this tree. */
static inline uint64_t tree_own_id(const struct tree *t, uint64_t kernel_id) {
    return node_view(kernel_id) == t->view.number ? node_inode(kernel_id) : kernel_id;
}

/* Takes over a reference to `fs`, also when it fails; end with tree_close in either case. */
int tree_open(struct tree *t, struct mount_context *mnt, struct fs *fs, bool is_present,
              vv_error *err);

/* No request may be using it. What the kernel had open in a branch's present is closed. */
void tree_close(struct tree *t);

/* Has the kernel drop a node's attributes, and `len` bytes of its pages from `offset`: 0 for all
 * the rest. Fails only where the kernel has nothing cached, or the mount has gone. */
enum {
    TREE_NO_PAGES = -1 /* As the offset. Dropping a dirty page would wait for its write. */
};
bool tree_invalidate(const struct tree *t, uint64_t id, int64_t offset, int64_t len);

void tree_invalidate_name(const struct tree *t, struct fs_name name);
