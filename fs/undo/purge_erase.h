/* Has the store erase what a purge has chosen: the rows of inodes, and the entries and links that
 * name them. */
#pragma once

#include "fs/undo/locked_trees.h"
#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Adds to the counts of inodes and names in *result. */
int purge_erase(const struct locked_trees *trees, struct purge_set *set,
                const struct undo_listener *listener, struct purge_result *result, vv_error *err);
