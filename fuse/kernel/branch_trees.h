/* The branches that a mount of the main tree shows in .varve/branches. Each is opened when the
 * kernel first asks for it, and stays open until it is deleted or gets a mount of its own. Its view
 * number is then never used again in this mount, so the nodes that the kernel still has are stale.
 * Any thread may call anything. */
#pragma once

#include "fuse/kernel/tree.h"

struct branch_trees;

int branch_trees_open(struct tree *main_tree, struct branch_trees **out, vv_error *err);
void branch_trees_close(struct branch_trees *all); /* Accepts NULL. No tree may be held. */

/* The number that the branch has, or would get. */
int branch_trees_number(struct branch_trees *all, const struct fs_branch_info *branch,
                        struct view *out, vv_error *err);

/* ---- Each of these gives a tree that is held until branch_trees_release ---- */

/* -ENOENT if there is no such branch, and -EBUSY if it has a mount of its own. */
int branch_trees_get(struct branch_trees *all, const char *name, struct tree **out, vv_error *err);

/* By the number of its present, and with errors as in fs.h. */
int branch_trees_get_numbered(struct branch_trees *all, uint32_t number, struct tree **out);

/* These two open none, and return NULL instead. */
struct tree *branch_trees_find(struct branch_trees *all, struct fs *branch);
struct tree *branch_trees_find_numbered(struct branch_trees *all, uint32_t number);

void branch_trees_release(struct tree *tree); /* Accepts NULL, and the tree at a mount's root. */

/* ---- */

/* Visits each open tree, with no lock held. */
typedef void tree_visitor(void *context, struct tree *tree);
void branch_trees_visit(struct branch_trees *all, tree_visitor *visit, void *context);

/* Closes the branch's tree, if it is open, and has the kernel forget its name. Waits for the
 * requests that are using it. */
void branch_trees_evict(struct branch_trees *all, struct fs *branch);
