/* Becoming a daemon in two steps, so that the command that starts one can tell whether it works. */
#pragma once

#include "base/error.h"

typedef int daemon_main(void *context, vv_error *err);

/* Runs `body` in a child, which closes the caller's descriptors, but keeps the standard three until
 * daemon_detach. Returns only in the caller: with 0 upon daemon_detach, or with the child's failure
 * if that comes first. No other thread may be running. */
int daemon_start(daemon_main *body, void *context, vv_error *err);

/* Closes the standard descriptors, starts a new session, and makes daemon_start return. */
void daemon_detach(void);

/* Blocks SIGTERM, SIGINT and SIGHUP for good, and returns a descriptor that they make readable.
 * Also for a process that stays in the foreground. */
int daemon_watch_signals(vv_error *err);
