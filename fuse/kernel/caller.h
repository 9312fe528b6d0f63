/* The process behind a request: who it is, what it is doing, and which privileges it has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "fuse/kernel/mount_context.h"

/* Whether the thread is sure to have no descriptor left through which it could write to that node.
 * FLUSH does not say whether a close is the last, so this asks /proc, and is false in doubt. */
bool caller_has_let_go(pid_t thread, uint64_t id);

/* Whether it is sure to have that file, which lies outside our mount, open for writing. */
bool caller_has_open_for_writing(pid_t thread, const struct stat *file);

/* ---- History ---- */

/* These log a refusal, since an errno cannot give the reason. `action` completes "cannot". */
bool caller_may_destroy_history(fuse_req_t req, const char *action);
bool caller_may_turn_history_off(fuse_req_t req);

/* ---- Privileges ---- */

/* The kernel leaves it to us to clear a file's setuid and setgid bits and its capabilities. These
 * functions inquire about the caller only for a file that has some. In doubt the caller is
 * unprivileged, unless it is root. */

/* Only root's capabilities count: another user's may be those of a user namespace. */
bool privileges_include(fuse_req_t req, int capability);

/* Whether the caller may leave the setgid bit on a file of that group. */
bool privileges_cover_group(fuse_req_t req, gid_t group);

/* These two come before a change to a live file. The second may add a mode to the change. */
int privileges_before_write(fuse_req_t req, uint64_t id);
int privileges_before_setattr(fuse_req_t req, uint64_t id, unsigned *fields, uint32_t *mode);
