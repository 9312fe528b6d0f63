/* The back end that reaches a store through the mount that owns it. */
#pragma once

#include "rpc/target.h"
#include "table/backend.h"

/* -ECONNREFUSED if the store has no daemon, -ESHUTDOWN if its daemon is stopping, so that a later
 * try may find the store free, and -EBUSY while the daemon has as many sessions as it takes. */
int remote_open(const struct target *target, const struct varve_options *options,
                struct varve **out, vv_error *err);

extern const struct backend remote_backend;

#define REMOTE_DECLARE(result, name, parameters, arguments) result remote_##name parameters;
BACKEND_LIBRARY_CALLS(REMOTE_DECLARE)
#undef REMOTE_DECLARE

/* Whether the handle is one that remote_open gave. */
bool remote_is_session(struct varve *db);
