/* Lets programs make a real entry named .varve below the root, although that name always resolves.
 * Only a call that spells the name out counts, so a program that leaves files in whichever
 * directory it is showing cannot hide the past by accident. */
#pragma once

#include "fuse/kernel/mount_context.h"

/* For a lookup that has found a node. Returns whether that is a synthetic .varve whose very name
 * the caller is about to make, so that it must hear that it is missing. */
bool real_varve_is_being_made(fuse_req_t req, uint64_t dir, const char *name,
                              const struct node *found);

/* prepare_change, unless the node is such a .varve and the caller has taken it for a directory of
 * its own, as rsync and git do. A real one is then made, and -ESTALE has the kernel repeat the call
 * there. */
int real_varve_prepare_change(fuse_req_t req, uint64_t id);
