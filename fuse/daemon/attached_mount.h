/* Mounting a store that another daemon owns. We attach the mount, so that it is ours and in our
 * namespace, and hand it to that daemon to serve (host.h). We stay to detach it in the end. */
#ifndef VARVE_FUSE_DAEMON_ATTACHED_MOUNT_H
#define VARVE_FUSE_DAEMON_ATTACHED_MOUNT_H

#include "fuse/kernel/mount.h"

struct attached_mount {
    struct mount *mount;
    int fd;       /* The connection. */
    int leave_fd; /* Closing it, or dying, ends the service. */
    int64_t time; /* As mount_time. */
};

/* -ECONNREFUSED if the store has no daemon. Waits a while for a mount of the present to go. */
int attached_mount_hand_over(struct mount *mount, struct attached_mount *out, vv_error *err);

/* Returns once the mount has gone and what was written to it is durable. Leaves early if `stop_fd`
 * becomes readable. */
int attached_mount_wait(struct attached_mount *attached, int stop_fd, vv_error *err);

/* What follows a Mount request on its connection. */
struct attached_mount_descriptors {
    int fuse_fd;
    int leave_fd; /* Readable when the attached mount leaves. */
};

int attached_mount_receive_descriptors(int fd, struct attached_mount_descriptors *out,
                                       vv_error *err);

#endif
