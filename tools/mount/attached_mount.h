/* Mounting a store that another daemon owns. We attach the mount, so that it is ours and in our
 * namespace, and hand it to that daemon to serve (host.h). We stay to detach it in the end. */
#ifndef VARVE_TOOLS_MOUNT_ATTACHED_MOUNT_H
#define VARVE_TOOLS_MOUNT_ATTACHED_MOUNT_H

#include "fuse/kernel/mount.h"

struct guest {
    struct mount *mount;
    int fd;       /* The connection. */
    int leave_fd; /* Closing it, or dying, ends the service. */
    int64_t time; /* As mount_time. */
};

/* -ECONNREFUSED if the store has no daemon. Waits a while for a mount of the present to go. */
int guest_enter(struct mount *mount, struct guest *out, vv_error *err);

/* Returns once the mount has gone and what was written to it is durable. Leaves early if `stop_fd`
 * becomes readable. */
int guest_stay(struct guest *guest, int stop_fd, vv_error *err);

/* What follows a Mount request on its connection. */
struct guest_descriptors {
    int fuse_fd;
    int leave_fd; /* Readable when the guest leaves. */
};

int guest_receive_descriptors(int fd, struct guest_descriptors *out, vv_error *err);

#endif
