/* The requests by which a command takes the steps of a plan; see fs/undo/delegation.h. Each
 * function returns whether the request was one of those, and so has been answered. */
#ifndef VARVE_FUSE_KERNEL_STEP_REQUESTS_H
#define VARVE_FUSE_KERNEL_STEP_REQUESTS_H

#include "fuse/kernel/mount_context.h"

bool step_on_lookup(fuse_req_t req, struct fs_name name);
bool step_on_getattr(fuse_req_t req, fuse_ino_t id);
bool step_on_setattr(fuse_req_t req, fuse_ino_t id);
bool step_on_rename(fuse_req_t req, struct fs_name from, struct fs_name to);
bool step_on_remove(fuse_req_t req, struct fs_name name);

#endif
