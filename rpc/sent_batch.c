#include "rpc/sent_batch.h"

#include "region/catalog/schema.h"
#include "table/batch.h"

int sent_check_sizes(uint64_t *counted_bytes, const struct operation *op, vv_error *err) {
    if (op->kind == OP_ALLOW_RESERVE) return 0;
    if (schema_check_key(op->column.row, "row key", err) < 0 ||
        schema_check_key(op->column.qualifier, "qualifier", err) < 0 ||
        batch_check_value(op->value.len, err) < 0)
        return vv_error_code(err);
    return batch_count(counted_bytes, &op->column, op->kind == OP_PUT_BLOB ? 0 : op->value.len,
                       err);
}
