/* Mounting a store that already has a daemon. This process mounts, so that the mount is its user's
 * and in its namespace, and passes the /dev/fuse descriptor to that daemon (daemon.h), which serves
 * it. This process stays, to unmount at the end. */
#pragma once

#include "fuse/kernel/mount.h"

struct attached_mount {
    struct mount *mount;
    int fd;       /* The connection. */
    int leave_fd; /* Closing it, or dying, makes the daemon stop serving the mount. */
    int64_t time; /* As mount_time. */
};

/* -ECONNREFUSED if the store has no daemon. If another mount of the present is in the way, waits up
 * to STORE_WAIT_MS for it to go. */
int attached_mount_hand_over(struct mount *mount, struct attached_mount *out, vv_error *err);

/* Returns once the mount has gone and what was written to it is durable. Leaves early if `stop_fd`
 * becomes readable. */
int attached_mount_wait(struct attached_mount *attached, int stop_fd, vv_error *err);

/* The daemon's side: the descriptors that follow a Mount request on its connection. */
struct attached_mount_descriptors {
    int fuse_fd;
    int leave_fd; /* Readable when the attached mount leaves. */
};

int attached_mount_receive_descriptors(int fd, struct attached_mount_descriptors *out,
                                       vv_error *err);
