/* Has a cluster's read-only mount forget what a purge has erased. The master does not know of such
 * a mount, and so cannot tell it. */
#ifndef VARVE_FUSE_KERNEL_PURGE_WATCH_H
#define VARVE_FUSE_KERNEL_PURGE_WATCH_H

#include "fuse/kernel/mounts.h"

struct purge_watch;

/* Starts a thread. Borrows both. */
int purge_watch_start(struct varve *db, struct mounts *mounts, struct purge_watch **out,
                      vv_error *err);
void purge_watch_stop(struct purge_watch *w); /* Accepts NULL. */

#endif
