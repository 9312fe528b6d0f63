/* Turns a choice of changes into the entries of a merge.
 *
 * A lineage is one name of a file, or one directory, followed through renames and through the
 * inodes that succeed each other under that name. "Ours" is how it stood before the first chosen
 * change to it, and "their" changes are everybody else's from then on. Merging replays those, as a
 * rebase does when it drops some commits. */
#pragma once

#include "fs/undo/merge.h"
#include "fs/undo/successors.h"

/* Adds an entry for each lineage that the chosen changes have touched. Memory grows by some 40
 * bytes for each inode that has taken the place of another. */
int lineages_add_to_merge(struct successors *successors, struct merge *merge, vv_error *err);
