/* The calls that read a column's highest version and replace it, atomically. */
#ifndef VARVE_TABLE_REPLACE_H
#define VARVE_TABLE_REPLACE_H

#include "region/region_set.h"

enum replace_kind {
    REPLACE_SET,
    REPLACE_INCREMENT,
    REPLACE_APPEND,
    REPLACE_IF_EQUAL,
};

struct replace_request {
    enum replace_kind kind;
    const struct varve_column *column;
    vv_slice value;
    const vv_slice *expected;
    int64_t delta;
};

/* Returns whether it has replaced the cell. `witness` and `sum` may be NULL. */
int replace_cell(struct varve_table *table, const struct replace_request *request,
                 struct commit_hook *commit_hook, int64_t *sum, vv_error *err);

#endif
