/* The public functions that take a handle. Each goes to the handle's back end. */
#include "table/backend.h"

int varve_close(struct varve *db, vv_error *err) {
    return db ? backend_of(db)->close(db, err) : 0;
}

int varve_sync(struct varve *db, vv_error *err) {
    return backend_of(db)->sync(db, err);
}

int varve_change_secret(struct varve *db, struct varve_slice secret, vv_error *err) {
    return backend_of(db)->change_secret(db, secret, err);
}

int varve_check_room(struct varve *db, vv_error *err) {
    return backend_of(db)->check_room(db, err);
}

int varve_status(struct varve *db, struct varve_status *out, vv_error *err) {
    return backend_of(db)->status(db, out, err);
}

int varve_statistics(struct varve *db, struct varve_statistics *out, vv_error *err) {
    return backend_of(db)->statistics(db, out, err);
}

int64_t varve_now(struct varve *db) {
    return backend_of(db)->now(db);
}

int64_t varve_time_ago(struct varve *db, int64_t duration_ns) {
    return backend_of(db)->time_ago(db, duration_ns);
}

int64_t varve_time_of_system(struct varve *db, int64_t system_ns) {
    return backend_of(db)->time_of_system(db, system_ns);
}

int64_t varve_last_commit(struct varve *db) {
    return backend_of(db)->last_commit(db);
}

int varve_fix_past(struct varve *db, int64_t time, vv_error *err) {
    return backend_of(db)->fix_past(db, time, err);
}

int varve_snapshot_create(struct varve *db, const char *name, int64_t time, int64_t *fixed,
                          vv_error *err) {
    return backend_of(db)->snapshot_create(db, name, time, fixed, err);
}

int varve_snapshot_delete(struct varve *db, const char *name, vv_error *err) {
    return backend_of(db)->snapshot_delete(db, name, err);
}

int varve_snapshot_find(struct varve *db, const char *name, int64_t *time, vv_error *err) {
    return backend_of(db)->snapshot_find(db, name, time, err);
}

int varve_snapshot_list(struct varve *db, varve_snapshot_visitor *visit, void *context,
                        vv_error *err) {
    return backend_of(db)->snapshot_list(db, visit, context, err);
}

int varve_table_create(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, vv_error *err) {
    return varve_table_create_split(db, schema, NULL, 0, out, err);
}

int varve_table_create_split(struct varve *db, const struct varve_schema *schema,
                             const struct varve_slice *rows, size_t count, struct varve_table **out,
                             vv_error *err) {
    return backend_of(db)->table_create_split(db, schema, rows, count, out, err);
}

int varve_table_find(struct varve *db, const char *name, struct varve_table **out, vv_error *err) {
    return varve_table_find_at(db, name, VARVE_PRESENT, out, err);
}

int varve_table_find_at(struct varve *db, const char *name, int64_t as_of, struct varve_table **out,
                        vv_error *err) {
    return backend_of(db)->table_find_at(db, name, as_of, out, err);
}

int varve_table_list(struct varve *db, int64_t as_of, varve_table_visitor *visit, void *context,
                     vv_error *err) {
    return backend_of(db)->table_list(db, as_of, visit, context, err);
}

int varve_table_ensure(struct varve *db, const struct varve_schema *schema,
                       struct varve_table **out, vv_error *err) {
    int status = schema->name ? varve_table_find(db, schema->name, out, err) : -ENOENT;
    if (status == -ENOENT) status = varve_table_create(db, schema, out, err);
    /* Another thread or process may have been first. */
    return status == -EEXIST ? varve_table_find(db, schema->name, out, err) : status;
}

const struct varve_schema *varve_table_schema(const struct varve_table *table) {
    return backend_of(table)->table_schema(table);
}

const struct varve_schema *varve_table_schema_at(const struct varve_table *table, int64_t as_of) {
    return backend_of(table)->table_schema_at(table, as_of);
}

int varve_table_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                      vv_error *err) {
    return backend_of(table)->table_alter(table, families, count, err);
}

int varve_table_truncate(struct varve_table *table, vv_error *err) {
    return backend_of(table)->table_truncate(table, err);
}

int varve_table_drop(struct varve_table *table, vv_error *err) {
    return backend_of(table)->table_drop(table, err);
}

int varve_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    return backend_of(db)->batch_new(db, out, err);
}

void varve_batch_free(struct varve_batch *batch) {
    if (batch) backend_of(batch)->batch_free(batch);
}

void varve_batch_allow_reserve(struct varve_batch *batch) {
    backend_of(batch)->batch_allow_reserve(batch);
}

void varve_put(struct varve_batch *batch, struct varve_table *table,
               const struct varve_column *column, int64_t version, struct varve_slice value) {
    backend_of(batch)->put(batch, table, column, version, value);
}

void varve_put_blob(struct varve_batch *batch, struct varve_table *table,
                    const struct varve_column *column, int64_t version, struct varve_slice bytes) {
    backend_of(batch)->put_blob(batch, table, column, version, bytes);
}

void varve_put_reference(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, int64_t version,
                         const struct varve_blob *blob) {
    backend_of(batch)->put_reference(batch, table, column, version, blob);
}

void varve_delete_version(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t version) {
    backend_of(batch)->delete_version(batch, table, column, version);
}

void varve_delete_column(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column) {
    backend_of(batch)->delete_column(batch, table, column);
}

void varve_delete_columns(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *first, struct varve_slice end) {
    backend_of(batch)->delete_columns(batch, table, first, end);
}

void varve_delete_family(struct varve_batch *batch, struct varve_table *table,
                         struct varve_slice row, uint32_t family) {
    backend_of(batch)->delete_family(batch, table, row, family);
}

void varve_delete_row(struct varve_batch *batch, struct varve_table *table,
                      struct varve_slice row) {
    backend_of(batch)->delete_row(batch, table, row);
}

void varve_require_value(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, const struct varve_filter *filter) {
    backend_of(batch)->require_value(batch, table, column, filter);
}

void varve_require_commit(struct varve_batch *batch, struct varve_table *table,
                          const struct varve_column *column, int64_t committed) {
    backend_of(batch)->require_commit(batch, table, column, committed);
}

int varve_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    return backend_of(batch)->batch_commit(batch, time, err);
}

int varve_set(struct varve_table *table, const struct varve_column *column,
              struct varve_slice value, vv_error *err) {
    return backend_of(table)->set(table, column, value, err);
}

int varve_increment(struct varve_table *table, const struct varve_column *column, int64_t delta,
                    int64_t *sum, vv_error *err) {
    return backend_of(table)->increment(table, column, delta, sum, err);
}

int varve_append(struct varve_table *table, const struct varve_column *column,
                 struct varve_slice suffix, vv_error *err) {
    return backend_of(table)->append(table, column, suffix, err);
}

int varve_compare_and_set(struct varve_table *table, const struct varve_column *column,
                          const struct varve_slice *expected, struct varve_slice value,
                          vv_error *err) {
    return backend_of(table)->compare_and_set(table, column, expected, value, err);
}

int varve_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
              struct varve_cell **out, vv_error *err) {
    return backend_of(table)->get(table, column, as_of, out, err);
}

int varve_get_many(struct varve_table *table, const struct varve_column *columns, size_t count,
                   int64_t as_of, struct varve_cell **out, vv_error *err) {
    return backend_of(table)->get_many(table, columns, count, as_of, out, err);
}

int varve_scan_open(struct varve_table *table, const struct varve_query *query,
                    struct varve_scan **out, vv_error *err) {
    return backend_of(table)->scan_open(table, query, out, err);
}

int varve_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    return backend_of(scan)->scan_next(scan, cell, err);
}

void varve_scan_close(struct varve_scan *scan) {
    if (scan) backend_of(scan)->scan_close(scan);
}

int varve_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset, uint32_t len,
                    void *out, vv_error *err) {
    return backend_of(db)->blob_read(db, blob, offset, len, out, err);
}

bool varve_retention_get(struct varve *db, const struct varve_table *table,
                         struct varve_policy *out) {
    return backend_of(db)->retention_get(db, table, out);
}

int varve_retention_set(struct varve *db, const struct varve_table *table,
                        const struct varve_policy *policy, vv_error *err) {
    return backend_of(db)->retention_set(db, table, policy, err);
}

int64_t varve_readable_before(struct varve *db, const struct varve_table *table, int64_t time) {
    return backend_of(db)->readable_before(db, table, time);
}

int64_t varve_readable_after(struct varve *db, const struct varve_table *table, int64_t time) {
    return backend_of(db)->readable_after(db, table, time);
}

int varve_pin(struct varve *db, const struct varve_table *table, int64_t time,
              struct varve_pin **out, vv_error *err) {
    return backend_of(db)->pin(db, table, time, out, err);
}

void varve_unpin(struct varve_pin *pin) {
    if (pin) backend_of(pin)->unpin(pin);
}

int varve_moment_list(struct varve *db, uint32_t most, varve_moment_visitor *visit, void *context,
                      vv_error *err) {
    return backend_of(db)->moment_list(db, most, visit, context, err);
}

int varve_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    return backend_of(db)->gc(db, freed_bytes, err);
}

int varve_gc_estimate(struct varve *db, const struct varve_policy *policy, uint64_t *bytes,
                      vv_error *err) {
    return backend_of(db)->gc_estimate(db, policy, bytes, err);
}

int varve_snapshot_holdings(struct varve *db, varve_holding_visitor *visit, void *context,
                            vv_error *err) {
    return backend_of(db)->snapshot_holdings(db, visit, context, err);
}

int varve_erase(struct varve *db, const struct varve_erasure *places, size_t count, vv_error *err) {
    return backend_of(db)->erase(db, places, count, err);
}

int varve_region_list(struct varve *db, varve_region_visitor *visit, void *context, vv_error *err) {
    return backend_of(db)->region_list(db, visit, context, err);
}

int varve_flush(struct varve *db, vv_error *err) {
    return backend_of(db)->flush(db, err);
}

int varve_compact(struct varve_table *table, vv_error *err) {
    return backend_of(table)->compact(table, err);
}

int varve_split(struct varve_table *table, struct varve_slice row, vv_error *err) {
    return backend_of(table)->split(table, row, err);
}

int varve_merge(struct varve_table *table, struct varve_slice row, vv_error *err) {
    return backend_of(table)->merge(table, row, err);
}
