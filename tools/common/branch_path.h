/* Where branches are, in paths and in mounts. A path here starts at the root of the main tree. */
#pragma once

#include "base/env/mount_table.h"
#include "rpc/target.h"

/* If the path leads into a branch, sets `name` and returns the rest, from that branch's root. */
const char *branch_path_split(const char *path, char name[static VARVE_MAX_NAME + 1]);

/* That rest if the path is in the tree, or else NULL. An empty `branch` is the main tree. */
const char *branch_path_in_tree(const char *path, const char *branch);

/* False if .varve/branches is an ordinary path in the mount, as it is where the store has a real
 * entry of that name, or the daemon is older than branches. */
bool branch_mount_shows_branches(const struct mount_entry *mount);

/* Returns 1 and a mount that shows the target's tree or a part of it, or 0. Its `dir` is the
 * highest directory there that is in the tree, and its `root` what that is from the tree's root. */
int branch_mount_find(const struct target *target, struct mount_entry *out, vv_error *err);
