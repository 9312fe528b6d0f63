/* A command's part in a restore or a purge: it makes the system call for each step through the
 * mount, so that inotify reports it. fs/undo/delegation.h says how. */
#pragma once

#include "base/env/mount_table.h"
#include "rpc/target.h"

/* A client_other_visitor, whose context is the mount that branch_mount_find gives. Makes the calls
 * up to the first that fails, and tells the daemon how that ended. From then on the first
 * interruption lets the command finish.
 */
int step_runner_run(void *context, const Wire__Reply *reply, int fd, vv_error *err);
