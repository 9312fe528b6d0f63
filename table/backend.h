/* What stands behind the public API: the store itself, a connection to the mount that has it, or a
 * cluster's client. */
#ifndef VARVE_TABLE_BACKEND_H
#define VARVE_TABLE_BACKEND_H

#include "base/error.h"

/* The functions of varve.h that take a handle. A back end has each, under its own prefix. */
/* clang-format off */
#define BACKEND_CALLS(X) BACKEND_BUILDING_CALLS(X) BACKEND_OTHER_CALLS(X)
#define BACKEND_BUILDING_CALLS(X) \
    X(put) X(put_blob) X(put_reference) X(require_value) X(require_commit) \
    X(delete_version) X(delete_column) X(delete_columns) X(delete_family) X(delete_row)
#define BACKEND_OTHER_CALLS(X) \
    X(close) X(sync) X(change_secret) X(check_room) X(status) X(statistics) \
    X(now) X(time_ago) X(time_of_system) X(last_commit) X(fix_past) \
    X(snapshot_create) X(snapshot_delete) X(snapshot_find) X(snapshot_list) X(snapshot_holdings) \
    X(table_create_split) X(table_find_at) X(table_list) X(table_schema) X(table_schema_at) \
    X(table_alter) X(table_truncate) X(table_drop) \
    X(batch_new) X(batch_free) X(batch_allow_reserve) X(batch_commit) \
    X(set) X(increment) X(append) X(compare_and_set) \
    X(get) X(get_many) X(scan_open) X(scan_next) X(scan_close) X(blob_read) \
    X(retention_get) X(retention_set) X(readable_before) X(readable_after) X(pin) X(unpin) \
    X(moment_list) X(gc) X(gc_estimate) X(erase) \
    X(region_list) X(flush) X(compact) X(split) X(merge)
/* clang-format on */

/* Every handle (a store, table, batch, scan or pin) starts with a pointer to one of these. */
struct backend {
    const struct system_backend *own; /* NULL unless it is a cluster's. See own.h. */
#define BACKEND_NODE(name) __typeof__(varve_##name) *name; /* NOLINT(*-macro-parentheses) */
    BACKEND_CALLS(BACKEND_NODE)
#undef BACKEND_NODE
};

static inline const struct backend *backend_of(const void *handle) {
    return *(const struct backend *const *)handle;
}

#endif
