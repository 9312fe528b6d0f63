/* What `varve unmount` shares with `unadopt`. */
#pragma once

#include "rpc/target.h"

/* Runs as soon as the mount has gone, which is before its store is closed. */
typedef void unmount_hook(const char *dir);

/* Returns once the store is durable and, unless it has other mounts, closed. The hook may be NULL.
 */
int unmount_run(const struct target *target, unmount_hook *on_detached, vv_error *err);
