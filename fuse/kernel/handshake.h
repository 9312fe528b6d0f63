/* Agrees with the kernel on which features the mount uses. */
#pragma once

#include "base/error.h"
#include "fuse/kernel/libfuse.h"

/* For a session that has not yet been served. On success it owns `fd`, a mount's. */
int handshake_prepare(struct fuse_session *session, int fd, vv_error *err);

/* The handler of INIT. */
void handshake_answer(void *mnt, struct fuse_conn_info *connection);
