/* Where a replica goes. The command and the daemon that writes it may see different disks at one
 * path, so they compare its device and inode. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_DESTINATION_H
#define VARVE_FUSE_DAEMON_REQUESTS_DESTINATION_H

#include <sys/stat.h>

#include "base/error.h"

/* Stats `path`, which is resolved, or its parent if it is missing. Refuses a path in `store`. */
int destination_find(const char *path, const char *store, struct stat *out, vv_error *err);

#endif
