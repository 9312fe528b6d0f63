/* What a request does not say about its caller, but /proc does. Each answers false in doubt: for a
 * thread outside our pid namespace, or one that we may not inspect. */
#ifndef VARVE_FUSE_KERNEL_CALLER_H
#define VARVE_FUSE_KERNEL_CALLER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Whether the thread, which is waiting for us, is in an open that may create its file. */
bool caller_is_creating(pid_t thread);

/* Whether the thread is sure to have no descriptor through which it could write to that node. */
bool caller_has_let_go(pid_t thread, uint64_t id);

#endif
