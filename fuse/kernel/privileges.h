/* The rules that the kernel leaves to us: when a file loses its setuid and setgid bits and its
 * capabilities. They inquire about the caller only for a file that has some. In doubt the
 * caller is unprivileged, unless it is root. */
#ifndef VARVE_FUSE_KERNEL_PRIVILEGES_H
#define VARVE_FUSE_KERNEL_PRIVILEGES_H

#include "fuse/kernel/mount_context.h"

/* Only root's capabilities count: another user's may be those of a user namespace. */
bool privileges_include(fuse_req_t req, int capability);

/* Whether the caller may leave the setgid bit on a file of that group. */
bool privileges_cover_group(fuse_req_t req, gid_t group);

/* These two come before a change to a live file. The second may add a mode to the change. */
int privileges_before_write(fuse_req_t req, uint64_t id);
int privileges_before_setattr(fuse_req_t req, uint64_t id, unsigned *fields, uint32_t *mode);

#endif
