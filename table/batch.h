/* What the store itself, and a cluster's node, can do with a batch beyond the public API. */
#pragma once

#include "base/error.h"
#include "region/region_set.h"
#include "table/backend.h"

enum batch_reach {
    BATCH_USERS_TABLES,
    BATCH_SYSTEM_TABLES, /* The filesystem's tables too. */
    BATCH_ANY_TABLE,
};

int batch_new_reaching(struct varve *db, enum batch_reach reach, struct varve_batch **out,
                       vv_error *err);

/* For a batch that is part of a larger one: sets the number by which an error names its next
 * condition. */
void batch_number_next_condition(struct varve_batch *batch, uint32_t number);

int batch_commit_with_hook(struct varve_batch *batch, struct commit_hook *hook, vv_error *err);

/* May read the present and add plain puts. No other commit comes between that and this one. */
typedef int batch_completer(void *context, struct varve_batch *batch, vv_error *err);

/* As varve_batch_commit, but calls `complete` with the commit lock held. `hook` may be NULL. */
int batch_complete_and_commit(struct varve_batch *batch, batch_completer *complete, void *context,
                              struct commit_hook *hook, vv_error *err);

/* ---- Reading a column's highest version and replacing it, atomically ---- */

/* Returns whether it has replaced the cell. `hook` and `sum` may be NULL. */
int replace_cell(struct varve_table *table, const struct replace_request *request,
                 struct commit_hook *hook, int64_t *sum, vv_error *err);

/* ---- How every back end measures a batch against the limits ---- */

enum {
    BATCH_BYTES_PER_OPERATION = 64
};

static inline int batch_check_value(size_t len, vv_error *err) {
    if (len <= VARVE_MAX_VALUE) return 0;
    return vv_fail(err, -E2BIG, "a value of %zu bytes is over the limit of 16 MiB", len);
}

/* Adds an operation to *bytes. */
static inline int batch_count(uint64_t *bytes, const struct varve_column *column, size_t value_len,
                              vv_error *err) {
    *bytes += BATCH_BYTES_PER_OPERATION + column->row.len + column->qualifier.len + value_len;
    if (*bytes <= VARVE_MAX_BATCH) return 0;
    return vv_fail(err, -E2BIG, "the batch is over the limit of 64 MiB");
}
