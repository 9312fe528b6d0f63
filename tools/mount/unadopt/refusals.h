/* What would stop an unadoption at its end, and so is refused before it begins. */
#pragma once

#include "rpc/target.h"

/* For a varve mount. Changes nothing. */
int refusals_check_mount(const struct target *target, vv_error *err);

/* -ENOTEMPTY if the store has a branch, which the plain folder would not show. */
int refusals_check_branches(struct varve *db, vv_error *err);

/* With a handle that goes through that mount. Asks for the secret if the store is encrypted. */
int refusals_check_store(const struct target *target, struct varve *db, vv_error *err);
