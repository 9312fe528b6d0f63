/* The table of functions that stands behind every handle. There are three back ends: the store in
 * this process (embedded_*), a connection to the mount that has it (remote_*), and a cluster's
 * client (cluster_*). Each defines the calls listed here, under its own prefix. */
#pragma once

#include "table/system_tables.h"

/* These values travel between processes, so add new ones at the end. */
enum operation_kind {
    OP_PUT,
    OP_PUT_BLOB,
    OP_PUT_REFERENCE,
    OP_DELETE_VERSION,
    OP_DELETE_COLUMN,
    OP_DELETE_COLUMNS,
    OP_DELETE_FAMILY,
    OP_DELETE_ROW,
    OP_REQUIRE_VALUE,
    OP_REQUIRE_COMMIT,
    OP_ALLOW_RESERVE, /* The only one that has no table. */
};

/* The arguments of one of the functions in varve.h that add to a batch. */
struct operation {
    enum operation_kind kind;
    struct varve_column column;
    union {
        int64_t version;
        int64_t committed; /* For OP_REQUIRE_COMMIT. */
        int64_t test;      /* For OP_REQUIRE_VALUE: an enum varve_test. */
    };
    vv_slice value; /* Or the end of a range of columns, or a test's operand. */
    struct varve_blob blob;
};

static inline bool operation_is_condition(const struct operation *op) {
    return op->kind == OP_REQUIRE_VALUE || op->kind == OP_REQUIRE_COMMIT;
}

/* These values travel too. */
enum replace_kind {
    REPLACE_SET,
    REPLACE_INCREMENT,
    REPLACE_APPEND,
    REPLACE_IF_EQUAL,
};

/* The arguments of one of the functions in varve.h that read a cell and replace it. */
struct replace_request {
    enum replace_kind kind;
    const struct varve_column *column;
    vv_slice value;
    const vv_slice *expected;
    int64_t delta;
};

/* Each entry is X(result, name, (parameters), (arguments)), and its first parameter is a handle. */
/* clang-format off */

/* For each of these, backend.c generates varve_NAME, which calls the handle's back end. */
#define BACKEND_PUBLIC_CALLS(X) \
    X(int, sync, (struct varve *db, vv_error *err), (db, err)) \
    X(int, check_room, (struct varve *db, vv_error *err), (db, err)) \
    X(int, status, (struct varve *db, struct varve_status *out, vv_error *err), (db, out, err)) \
    X(int, statistics, (struct varve *db, struct varve_statistics *out, vv_error *err), \
      (db, out, err)) \
    X(int64_t, now, (struct varve *db), (db)) \
    X(int64_t, time_ago, (struct varve *db, int64_t duration_ns), (db, duration_ns)) \
    X(int64_t, time_of_system, (struct varve *db, int64_t system_ns), (db, system_ns)) \
    X(int64_t, last_commit, (struct varve *db), (db)) \
    X(int, fix_past, (struct varve *db, int64_t time, vv_error *err), (db, time, err)) \
    X(int, snapshot_create, (struct varve *db, const char *name, int64_t time, int64_t *fixed, \
      vv_error *err), (db, name, time, fixed, err)) \
    X(int, snapshot_find, (struct varve *db, const char *name, int64_t *time, vv_error *err), \
      (db, name, time, err)) \
    X(int, snapshot_list, (struct varve *db, varve_snapshot_visitor *visit, void *context, \
      vv_error *err), (db, visit, context, err)) \
    X(int, snapshot_holdings, (struct varve *db, varve_holding_visitor *visit, void *context, \
      vv_error *err), (db, visit, context, err)) \
    X(int, table_find_at, (struct varve *db, const char *name, int64_t as_of, \
      struct varve_table **out, vv_error *err), (db, name, as_of, out, err)) \
    X(int, table_list, (struct varve *db, int64_t as_of, varve_table_visitor *visit, \
      void *context, vv_error *err), (db, as_of, visit, context, err)) \
    X(const struct varve_schema *, table_schema, (const struct varve_table *table), (table)) \
    X(const struct varve_schema *, table_schema_at, (const struct varve_table *table, \
      int64_t as_of), (table, as_of)) \
    X(int, table_clone, (struct varve_table *table, const char *name, int64_t as_of, \
      struct varve_table **out, vv_error *err), (table, name, as_of, out, err)) \
    X(bool, table_origin, (const struct varve_table *table, struct varve_table **parent, \
      int64_t *forked), (table, parent, forked)) \
    X(int, batch_new, (struct varve *db, struct varve_batch **out, vv_error *err), (db, out, err)) \
    X(int, batch_commit, (struct varve_batch *batch, int64_t *time, vv_error *err), \
      (batch, time, err)) \
    X(int, get, (struct varve_table *table, const struct varve_column *column, int64_t as_of, \
      struct varve_cell **out, vv_error *err), (table, column, as_of, out, err)) \
    X(int, get_many, (struct varve_table *table, const struct varve_column *columns, size_t count, \
      int64_t as_of, struct varve_cell **out, vv_error *err), \
      (table, columns, count, as_of, out, err)) \
    X(int, scan_open, (struct varve_table *table, const struct varve_query *query, \
      struct varve_scan **out, vv_error *err), (table, query, out, err)) \
    X(int, scan_next, (struct varve_scan *scan, struct varve_cell *cell, vv_error *err), \
      (scan, cell, err)) \
    X(int, blob_read, (struct varve *db, const struct varve_blob *blob, uint32_t offset, \
      uint32_t len, void *out, vv_error *err), (db, blob, offset, len, out, err)) \
    X(bool, retention_get_tiers, (struct varve *db, const struct varve_table *table, \
      struct varve_retention *out), (db, table, out)) \
    X(int, lock_get, (struct varve *db, const struct varve_table *table, struct varve_lock *out, \
      vv_error *err), (db, table, out, err)) \
    X(int64_t, readable_before, (struct varve *db, const struct varve_table *table, int64_t time), \
      (db, table, time)) \
    X(int64_t, readable_after, (struct varve *db, const struct varve_table *table, int64_t time), \
      (db, table, time)) \
    X(int, pin, (struct varve *db, const struct varve_table *table, int64_t time, \
      struct varve_pin **out, vv_error *err), (db, table, time, out, err)) \
    X(int, moment_list, (struct varve *db, uint32_t most, varve_moment_visitor *visit, \
      void *context, vv_error *err), (db, most, visit, context, err)) \
    X(int, gc_estimate_tiers, (struct varve *db, const struct varve_retention *policy, uint64_t *bytes, \
      vv_error *err), (db, policy, bytes, err)) \
    X(int, region_list, (struct varve *db, varve_region_visitor *visit, void *context, \
      vv_error *err), (db, visit, context, err)) \
    X(int, flush, (struct varve *db, vv_error *err), (db, err)) \
    X(int, compact, (struct varve_table *table, vv_error *err), (table, err)) \
    X(int, split, (struct varve_table *table, vv_slice row, vv_error *err), (table, row, err)) \
    X(int, merge, (struct varve_table *table, vv_slice row, vv_error *err), (table, row, err))

/* These are behind public functions that backend.c writes out: those that accept NULL, and those
 * that share one call. `replace` returns whether it replaced the cell, and `sum` may be NULL. */
#define BACKEND_WRAPPED_CALLS(X) \
    X(int, close, (struct varve *db, vv_error *err), (db, err)) \
    X(void, batch_free, (struct varve_batch *batch), (batch)) \
    X(void, scan_close, (struct varve_scan *scan), (scan)) \
    X(void, unpin, (struct varve_pin *pin), (pin)) \
    X(void, batch_add, (struct varve_batch *batch, struct varve_table *table, \
      const struct operation *op), (batch, table, op)) \
    X(int, replace, (struct varve_table *table, const struct replace_request *request, \
      int64_t *sum, vv_error *err), (table, request, sum, err))

/* These can destroy history, and are reached only through guarded_calls.c. `lock_ns` may be
 * HISTORY_LOCK_UNCHANGED. */
#define BACKEND_GUARDED_CALLS(X) \
    X(int, change_secret, (struct varve *db, vv_slice secret, vv_error *err), (db, secret, err)) \
    X(int, snapshot_delete, (struct varve *db, const char *name, vv_error *err), (db, name, err)) \
    X(int, gc, (struct varve *db, uint64_t *freed_bytes, vv_error *err), (db, freed_bytes, err)) \
    X(int, erase, (struct varve *db, const struct varve_erasure *places, size_t count, \
      vv_error *err), (db, places, count, err)) \
    X(int, table_create_split, (struct varve *db, const struct varve_schema *schema, \
      const vv_slice *rows, size_t count, struct varve_table **out, vv_error *err), \
      (db, schema, rows, count, out, err)) \
    X(int, table_alter, (struct varve_table *table, const struct varve_family *families, \
      size_t count, vv_error *err), (table, families, count, err)) \
    X(int, table_truncate, (struct varve_table *table, vv_error *err), (table, err)) \
    X(int, table_drop, (struct varve_table *table, vv_error *err), (table, err)) \
    X(int, retention_set, (struct varve *db, const struct varve_table *table, \
      const struct varve_retention *policy, int64_t lock_ns, vv_error *err), \
      (db, table, policy, lock_ns, err))

/* For each of these, backend.c generates the function of that name in system_tables.h. The remote
 * back end has only the first, since the filesystem never runs on a handle through a mount. */
#define BACKEND_SYSTEM_CALLS(X) \
    X(struct varve *, system_store, (struct varve *db), (db)) \
    X(bool, system_tables_are_remote, (struct varve *db), (db)) \
    X(int, system_tables_ensure, (struct varve *db, const struct varve_schema *schema, \
      struct varve_table **out, vv_error *err), (db, schema, out, err)) \
    X(int, system_tables_clone, (struct varve_table *table, const char *name, int64_t as_of, \
      struct varve_table **out, vv_error *err), (table, name, as_of, out, err)) \
    X(int, system_tables_destroy, (struct varve_table *table, vv_error *err), (table, err)) \
    X(int, system_tables_erase, (struct varve *db, const struct varve_erasure *places, \
      size_t count, vv_error *err), (db, places, count, err)) \
    X(struct rules *, system_hold_rules, (struct varve *db), (db)) \
    X(int, system_edit_tree_rules, (struct varve *db, rules_editor *edit, void *context, \
      vv_error *err), (db, edit, context, err)) \
    X(int, system_thin, (struct varve *db, vv_error *err), (db, err)) \
    X(int, system_list_remote_pins, (struct varve *db, time_list *out, vv_error *err), \
      (db, out, err)) \
    X(int, system_measure_space, (struct varve *db, struct space *out, vv_error *err), \
      (db, out, err)) \
    X(int, system_follow_erasures, (struct varve *db, uint64_t *last, vv_error *err), \
      (db, last, err)) \
    X(int, system_view_open, (struct varve *db, enum system_view_use use, struct system_view *out, \
      vv_error *err), (db, use, out, err)) \
    X(int, system_visit_logs, (struct varve *db, system_log_visitor *visit, void *context, \
      vv_error *err), (db, visit, context, err)) \
    X(int, system_visit_nodes, (struct varve *db, system_node_visitor *visit, void *context, \
      vv_error *err), (db, visit, context, err))
/* clang-format on */

#define BACKEND_LIBRARY_CALLS(X)                                                                   \
    BACKEND_PUBLIC_CALLS(X) BACKEND_WRAPPED_CALLS(X) BACKEND_GUARDED_CALLS(X)
#define BACKEND_CALLS(X) BACKEND_LIBRARY_CALLS(X) BACKEND_SYSTEM_CALLS(X)

/* Every handle (a store, table, batch, scan or pin) starts with a pointer to one of these. */
struct backend {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define BACKEND_MEMBER(result, name, parameters, arguments) result(*name) parameters;
    BACKEND_CALLS(BACKEND_MEMBER)
#undef BACKEND_MEMBER
};

static inline const struct backend *backend_of(const void *handle) {
    return *(const struct backend *const *)handle;
}
