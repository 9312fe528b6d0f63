/* The mounts that a daemon serves. Only one process can own a store, so its daemon serves the mount
 * that it started with, and those that later processes hand it (attached_mount.h). It ends with the
 * last of them. One thread makes the calls, in the order below, except for daemon_take_over and
 * daemon_start_writing. */
#pragma once

#include "fuse/kernel/mount.h"
#include "rpc/framing.h"

enum {
    DAEMON_MAX_MOUNTS = 16
};

struct daemon;

/* Joins `first` to the mounts. Borrows it until daemon_finish, and the others until daemon_stop has
 * returned. */
int daemon_open(struct varve *db, struct mounts *mounts, struct mount *first, struct daemon **out,
                vv_error *err);

/* Handles a Mount or a watch_close request, from any thread. On success the daemon answers, on a
 * duplicate of the connection. */
int daemon_take_over(struct daemon *daemon, int fd, const Wire__Request *request, vv_error *err);

/* A store whose first mount is read-only stays untouched until this is called, from any thread. The
 * store's lock then names `dir` as the owner's mount point. */
int daemon_start_writing(struct daemon *daemon, const char *dir, vv_error *err);

/* Serves until every mount has gone, or `stop_fd` is readable. Calls `ready`, with the
 * mount_time of the first, once that is usable. */
typedef void daemon_ready(void *context, int64_t time);
int daemon_run(struct daemon *daemon, int stop_fd, daemon_ready *ready, void *context,
               vv_error *err);

/* Ends the mounts that are left, and takes no more. Accepts NULL. Returns `rc`, the outcome so far,
 * unless that is 0. */
int daemon_stop(struct daemon *daemon, int rc, vv_error *err);

/* Tells each waiting `varve unmount` and attached mount how closing the store went: `failure` is
 * NULL if it went well. Then frees the daemon. Accepts NULL. */
void daemon_finish(struct daemon *daemon, const vv_error *failure);
