#include "rpc/sent_batch.h"

#include "region/catalog/schema.h"
#include "table/batch_limits.h"

int sent_check_sizes(uint64_t *counted_bytes, const struct operation *op, vv_error *err) {
    if (op->kind == OP_ALLOW_RESERVE) return 0;
    if (schema_check_key(op->column.row, "row key", err) < 0 ||
        schema_check_key(op->column.qualifier, "qualifier", err) < 0 ||
        batch_check_value(op->value.len, err) < 0)
        return vv_error_code(err);
    return batch_count(counted_bytes, &op->column, op->kind == OP_PUT_BLOB ? 0 : op->value.len,
                       err);
}

static void add(struct varve_batch *batch, const struct varve_table *table, struct operation op) {
    ((struct sent_batch *)batch)->add(batch, table, op);
}

void sent_put(struct varve_batch *batch, struct varve_table *table,
              const struct varve_column *column, int64_t version, vv_slice value) {
    add(batch, table,
        (struct operation){OP_PUT, .column = *column, .number = version, .value = value});
}

void sent_put_blob(struct varve_batch *batch, struct varve_table *table,
                   const struct varve_column *column, int64_t version, vv_slice bytes) {
    add(batch, table,
        (struct operation){OP_PUT_BLOB, .column = *column, .number = version, .value = bytes});
}

void sent_put_reference(struct varve_batch *batch, struct varve_table *table,
                        const struct varve_column *column, int64_t version,
                        const struct varve_blob *blob) {
    add(batch, table,
        (struct operation){OP_PUT_REFERENCE, .column = *column, .number = version, .blob = *blob});
}

void sent_delete_version(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, int64_t version) {
    add(batch, table, (struct operation){OP_DELETE_VERSION, .column = *column, .number = version});
}

void sent_delete_column(struct varve_batch *batch, struct varve_table *table,
                        const struct varve_column *column) {
    add(batch, table, (struct operation){OP_DELETE_COLUMN, .column = *column});
}

void sent_delete_columns(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *first, vv_slice end) {
    add(batch, table, (struct operation){OP_DELETE_COLUMNS, .column = *first, .value = end});
}

void sent_delete_family(struct varve_batch *batch, struct varve_table *table, vv_slice row,
                        uint32_t family) {
    add(batch, table,
        (struct operation){OP_DELETE_FAMILY, .column = {.row = row, .family = family}});
}

void sent_delete_row(struct varve_batch *batch, struct varve_table *table, vv_slice row) {
    add(batch, table, (struct operation){OP_DELETE_ROW, .column.row = row});
}

void sent_require_value(struct varve_batch *batch, struct varve_table *table,
                        const struct varve_column *column, const struct varve_filter *filter) {
    add(batch, table,
        (struct operation){OP_REQUIRE_VALUE, .column = *column, .number = filter->test,
                           .value = filter->operand});
}

void sent_require_commit(struct varve_batch *batch, struct varve_table *table,
                         const struct varve_column *column, int64_t committed) {
    add(batch, table,
        (struct operation){OP_REQUIRE_COMMIT, .column = *column, .number = committed});
}
