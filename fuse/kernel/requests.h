/* Sends each request to the handlers of the tree or to those of .tables. */
#ifndef VARVE_FUSE_KERNEL_REQUESTS_H
#define VARVE_FUSE_KERNEL_REQUESTS_H

#include "fuse/kernel/libfuse.h"

/* For a session whose user data is a struct served. */
struct fuse_lowlevel_ops dispatch_handlers(void);

#endif
