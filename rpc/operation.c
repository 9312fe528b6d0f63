#include "rpc/operation.h"

bool operation_apply(struct varve_batch *batch, struct varve_table *table,
                     const struct operation *op) {
    const struct varve_column *const column = &op->column;
    switch (op->kind) {
    case OP_PUT:
        varve_put(batch, table, column, op->number, op->value);
        return true;
    case OP_PUT_BLOB:
        varve_put_blob(batch, table, column, op->number, op->value);
        return true;
    case OP_PUT_REFERENCE:
        varve_put_reference(batch, table, column, op->number, &op->blob);
        return true;
    case OP_DELETE_VERSION:
        varve_delete_version(batch, table, column, op->number);
        return true;
    case OP_DELETE_COLUMN:
        varve_delete_column(batch, table, column);
        return true;
    case OP_DELETE_COLUMNS:
        varve_delete_columns(batch, table, column, op->value);
        return true;
    case OP_DELETE_FAMILY:
        varve_delete_family(batch, table, column->row, column->family);
        return true;
    case OP_DELETE_ROW:
        varve_delete_row(batch, table, column->row);
        return true;
    case OP_REQUIRE_VALUE:
        varve_require_value(batch, table, column,
                            &(struct varve_filter){(enum varve_test)op->number, op->value});
        return true;
    case OP_REQUIRE_COMMIT:
        varve_require_commit(batch, table, column, op->number);
        return true;
    case OP_ALLOW_RESERVE:
        varve_batch_allow_reserve(batch);
        return true;
    }
    return false;
}
