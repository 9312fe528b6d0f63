/* The life of the process behind a mount. If the store has no daemon, this process opens the store
 * and becomes it. Otherwise it hands its mount to that daemon, and stays until the mount ends. */
#pragma once

#include "fuse/kernel/mount.h"

/* Calls that report each stage to the command. Exactly one of the first two comes before the third.
 */
struct mount_process_hooks {
    int (*opened)(void *context, struct varve *db, vv_error *err); /* A failure ends the mount. */
    void (*attached)(void *context); /* Another daemon serves it, and `options` go unused. */
    void (*ready)(void *context, int64_t time); /* It is usable. The time is as mount_time's. */
    void *context;
};

/* Mounts `mount`, which mount_prepare has checked, and returns once it has ended. It takes over the
 * process's signals and working directory, so no other thread may be running. The secret in
 * `options` is not read once either of the first two hooks has been called. */
int mount_process_run(struct mount *mount, const struct varve_options *options,
                      const struct mount_process_hooks *hooks, vv_error *err);
