/* Has the store erase what a purge has chosen: the rows of inodes, and the entries and links that
 * name them. */
#pragma once

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Adds to the counts of inodes and names in *result. */
int purge_erase(struct fs *fs, const struct purge_set *set, const struct undo_listener *listener,
                struct purge_result *result, vv_error *err);
