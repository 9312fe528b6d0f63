/* The public functions that take a handle. Each goes to the handle's back end. */
#include "table/backend.h"

#define FIRST_OF(first, ...) (first)
#define HANDLE_AMONG(...) FIRST_OF(__VA_ARGS__, unused)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FORWARD(function, result, name, parameters, arguments)                                     \
    result function parameters {                                                                   \
        return backend_of(HANDLE_AMONG arguments)->name arguments;                                 \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define FORWARD_PUBLIC(result, name, ...) FORWARD(varve_##name, result, name, __VA_ARGS__)
#define FORWARD_SYSTEM(result, name, ...) FORWARD(name, result, name, __VA_ARGS__)

BACKEND_PUBLIC_CALLS(FORWARD_PUBLIC)
BACKEND_SYSTEM_CALLS(FORWARD_SYSTEM)

/* ---- Those that accept NULL ---- */

int varve_close(struct varve *db, vv_error *err) {
    return db ? backend_of(db)->close(db, err) : 0;
}

void varve_batch_free(struct varve_batch *batch) {
    if (batch) backend_of(batch)->batch_free(batch);
}

void varve_scan_close(struct varve_scan *scan) {
    if (scan) backend_of(scan)->scan_close(scan);
}

void varve_unpin(struct varve_pin *pin) {
    if (pin) backend_of(pin)->unpin(pin);
}

/* ---- Shorthands for other calls ---- */

int varve_table_create(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, vv_error *err) {
    return varve_table_create_split(db, schema, NULL, 0, out, err);
}

int varve_table_find(struct varve *db, const char *name, struct varve_table **out, vv_error *err) {
    return varve_table_find_at(db, name, VARVE_PRESENT, out, err);
}

int varve_table_ensure(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, vv_error *err) {
    int status = schema->name ? varve_table_find(db, schema->name, out, err) : -ENOENT;
    if (status == -ENOENT) status = varve_table_create(db, schema, out, err);
    /* Another thread or process may have been first. */
    return status == -EEXIST ? varve_table_find(db, schema->name, out, err) : status;
}

/* ---- Adding to a batch ---- */

static void add(struct varve_batch *batch, struct varve_table *table, const struct operation *op) {
    backend_of(batch)->batch_add(batch, table, op);
}

void varve_batch_allow_reserve(struct varve_batch *batch) {
    add(batch, NULL, &(struct operation){.kind = OP_ALLOW_RESERVE});
}

void varve_put(struct varve_batch *batch, struct varve_table *table,
               const struct varve_column *column, int64_t version, vv_slice value) {
    add(batch, table,
        &(struct operation){OP_PUT, .column = *column, .version = version, .value = value});
}

void varve_put_blob(struct varve_batch *batch, struct varve_table *table,
                    const struct varve_column *column, int64_t version, vv_slice bytes) {
    add(batch, table,
        &(struct operation){OP_PUT_BLOB, .column = *column, .version = version, .value = bytes});
}

void varve_put_reference(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, int64_t version,
                         const struct varve_blob *blob) {
    add(batch, table,
        &(struct operation){OP_PUT_REFERENCE, .column = *column, .version = version,
                            .blob = *blob});
}

void varve_delete_version(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t version) {
    add(batch, table,
        &(struct operation){OP_DELETE_VERSION, .column = *column, .version = version});
}

void varve_delete_column(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column) {
    add(batch, table, &(struct operation){OP_DELETE_COLUMN, .column = *column});
}

void varve_delete_columns(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *first, vv_slice end) {
    add(batch, table, &(struct operation){OP_DELETE_COLUMNS, .column = *first, .value = end});
}

void varve_delete_family(struct varve_batch *batch, struct varve_table *table, vv_slice row,
                         uint32_t family) {
    add(batch, table,
        &(struct operation){OP_DELETE_FAMILY, .column = {.row = row, .family = family}});
}

void varve_delete_row(struct varve_batch *batch, struct varve_table *table, vv_slice row) {
    add(batch, table, &(struct operation){OP_DELETE_ROW, .column.row = row});
}

void varve_require_value(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, const struct varve_filter *filter) {
    add(batch, table,
        &(struct operation){OP_REQUIRE_VALUE, .column = *column, .test = filter->test,
                            .value = filter->operand});
}

void varve_require_commit(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t committed) {
    add(batch, table,
        &(struct operation){OP_REQUIRE_COMMIT, .column = *column, .committed = committed});
}

/* ---- Replacing a cell ---- */

int varve_set(struct varve_table *table, const struct varve_column *column, vv_slice value,
              vv_error *err) {
    const struct replace_request request = {REPLACE_SET, column, .value = value};
    return backend_of(table)->replace(table, &request, NULL, err) < 0 ? vv_error_code(err) : 0;
}

int varve_increment(struct varve_table *table, const struct varve_column *column, int64_t delta,
                    int64_t *sum, vv_error *err) {
    const struct replace_request request = {REPLACE_INCREMENT, column, .delta = delta};
    return backend_of(table)->replace(table, &request, sum, err) < 0 ? vv_error_code(err) : 0;
}

int varve_append(struct varve_table *table, const struct varve_column *column, vv_slice suffix,
                 vv_error *err) {
    const struct replace_request request = {REPLACE_APPEND, column, .value = suffix};
    return backend_of(table)->replace(table, &request, NULL, err) < 0 ? vv_error_code(err) : 0;
}

int varve_compare_and_set(struct varve_table *table, const struct varve_column *column,
                          const vv_slice *expected, vv_slice value, vv_error *err) {
    const struct replace_request request = {REPLACE_IF_EQUAL, column, value, .expected = expected};
    return backend_of(table)->replace(table, &request, NULL, err);
}
