/* A command's part in a restore or a purge: it makes the system call for each step through the
 * mount, so that inotify reports it. fs/undo/delegation.h says how. */
#pragma once

#include "base/env/mount_table.h"
#include "rpc/target.h"

/* Returns 1 and the mount through which this process can change the target's present, or 0. It
 * is as branch_mount_find gives it. */
int step_runner_find_mount(const struct target *target, struct mount_entry *out, vv_error *err);

/* A client_other_visitor, whose context is that mount. Makes the calls up to the first that fails,
 * and tells the daemon how that ended. From then on the first interruption lets the command finish.
 */
int step_runner_run(void *context, const Wire__Reply *reply, int fd, vv_error *err);
