/* Decides whether a process that calls on the daemon may destroy history (table/authority.h). The
 * caller is known to be the mount's owner or root. Each of these reads /proc, and returns a static
 * value. A `pid` of 0 is outside our pid namespace. */
#pragma once

#include <sys/types.h>

#include "fs/core/fs.h"
#include "table/authority.h"

/* Asks only whether it is in a run, of any store. */
const struct authority *authorize_outside_runs(struct fs *fs, pid_t pid);

/* For a client of the control socket, which has sent `proof_fd` to show that it can write the
 * directory `store_fd`. Either may be -1. */
const struct authority *authorize_by_proof(struct fs *fs, pid_t pid, int store_fd, int proof_fd);

/* A cluster's store has no file to show, so any sign of a sandbox counts against the process. */
const struct authority *authorize_in_cluster(struct fs *fs, pid_t pid);

/* For a thread whose request has come through the kernel, which passes no descriptor along. */
const struct authority *authorize_thread(struct fs *fs, pid_t thread);
