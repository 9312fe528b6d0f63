/* The calls that read a column's highest version and replace it, atomically. */
#ifndef VARVE_TABLE_READ_MODIFY_WRITE_H
#define VARVE_TABLE_READ_MODIFY_WRITE_H

#include "region/region_set.h"
#include "table/backend.h"

/* Returns whether it has replaced the cell. `commit_hook` and `sum` may be NULL. */
int replace_cell(struct varve_table *table, const struct replace_request *request,
                 struct commit_hook *commit_hook, int64_t *sum, vv_error *err);

#endif
