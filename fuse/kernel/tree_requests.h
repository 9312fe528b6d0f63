/* Turns the kernel's requests into calls on views.h and fs.h. */
#ifndef VARVE_FUSE_KERNEL_TREE_REQUESTS_H
#define VARVE_FUSE_KERNEL_TREE_REQUESTS_H

#include "fuse/kernel/mount_context.h"

/* For all nodes outside .tables; see routes.h. */
extern const struct fuse_lowlevel_ops tree_handlers;

#endif
