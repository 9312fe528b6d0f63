/* What every back end checks before system_tables_destroy. */
#pragma once

#include "base/error.h"

/* -EINVAL unless it is a system table that is a clone, or a branch's table without history, and
 * -EPERM while the lock protects it. */
int destroy_check(struct varve *db, struct varve_table *table, vv_error *err);
