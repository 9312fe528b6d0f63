/* One process owns a store, so its daemon serves all the store's mounts: its own, and those that
 * guests hand it (guest.h). It ends with the last. One thread makes the calls, in the order below,
 * but for host_take_over and host_start_writing. */
#ifndef VARVE_FUSE_DAEMON_DAEMON_H
#define VARVE_FUSE_DAEMON_DAEMON_H

#include "fuse/kernel/mount.h"
#include "rpc/framing.h"

enum {
    HOST_MAX_MOUNTS = 16
};

struct host;

/* Joins `first` to the mounts. Borrows it until host_finish, and the others until host_stop has
 * returned. */
int host_open(struct varve *db, struct mounts *mounts, struct mount *first, struct host **out,
              vv_error *err);

/* For a Mount or a watch_close request, from any thread. On success the host answers, on a
 * duplicate of the connection. */
int host_take_over(struct host *host, int fd, const Wire__Request *request, vv_error *err);

/* A store whose first mount is read-only stays untouched until this is called, from any thread. Its
 * note then names the mount point `dir`. */
int host_start_writing(struct host *host, const char *dir, vv_error *err);

/* Serves until every mount has gone, or `stop_fd` is readable. Calls `ready` once the first is
 * usable. */
typedef void host_ready(void *context);
int host_run(struct host *host, int stop_fd, host_ready *ready, void *context, vv_error *err);

/* Ends the mounts that are left, and takes no more. Accepts NULL. Returns `rc`, the outcome so far,
 * unless that is 0. */
int host_stop(struct host *host, int rc, vv_error *err);

/* Tells those who watch how closing the store went: `failure` is NULL if it went well. Then frees
 * the host. Accepts NULL. */
void host_finish(struct host *host, const vv_error *failure);

#endif
