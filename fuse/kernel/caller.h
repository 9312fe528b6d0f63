/* What a request does not say about its caller, but /proc does. Each answers false in doubt: for a
 * thread outside our pid namespace, or one that we may not inspect. */
#ifndef VARVE_FUSE_KERNEL_CALLER_H
#define VARVE_FUSE_KERNEL_CALLER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "fuse/kernel/mount_context.h"

struct caller caller_of(fuse_req_t req); /* Valid until the reply. */

/* Whether the thread, which is waiting for us, is in an open that may create its file. */
bool caller_is_creating(pid_t thread);

/* Whether the thread is sure to have no descriptor through which it could write to that node. */
bool caller_has_let_go(pid_t thread, uint64_t id);

/* ---- Privileges ---- */

/* The rules that the kernel leaves to us: when a file loses its setuid and setgid bits and its
 * capabilities. They inquire about the caller only for a file that has some. In doubt the
 * caller is unprivileged, unless it is root. */

/* Only root's capabilities count: another user's may be those of a user namespace. */
bool privileges_include(fuse_req_t req, int capability);

/* Whether the caller may leave the setgid bit on a file of that group. */
bool privileges_cover_group(fuse_req_t req, gid_t group);

/* These two come before a change to a live file. The second may add a mode to the change. */
int privileges_before_write(fuse_req_t req, uint64_t id);
int privileges_before_setattr(fuse_req_t req, uint64_t id, unsigned *fields, uint32_t *mode);

#endif
