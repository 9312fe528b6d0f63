/* Checks the table of actors and runs, and that it agrees with the attributes that refer to it. */
#pragma once

#include "fs/fsck/report.h"

/* `as_of` is pinned. A repair changes only that table, and nobody else may use the store. */
int actor_check(struct report *t, int64_t as_of, bool repairs, vv_error *err);
