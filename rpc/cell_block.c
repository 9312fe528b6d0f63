#include "rpc/cell_block.h"

#include "region/catalog/schema.h"
#include "table/batch.h"
#include "table/get_and_scan.h"

static void put_column(struct buf *block, const struct varve_column *column) {
    buf_put_sized(block, column->row);
    buf_put_varint(block, column->family);
    buf_put_sized(block, column->qualifier);
}

static void take_column(struct cursor *block, struct varve_column *column) {
    column->row = cursor_sized(block);
    column->family = cursor_bounded(block, UINT32_MAX);
    column->qualifier = cursor_sized(block);
}

static void put_blob(struct buf *block, const struct varve_blob *blob) {
    buf_put_u64(block, blob->pack);
    buf_put_u32(block, blob->record);
    buf_put_u32(block, blob->size);
}

static void take_blob(struct cursor *block, struct varve_blob *blob) {
    blob->pack = cursor_u64(block);
    blob->record = cursor_u32(block);
    blob->size = cursor_u32(block);
}

void cell_block_put(struct buf *block, const struct varve_cell *cell) {
    put_column(block, &cell->column);
    /* One extension for all four, since this runs for every cell of a scan. */
    uint8_t *const fixed = buf_extend(block, 3 * sizeof(uint64_t) + 1);
    if (!fixed) return;
    store_u64(fixed, (uint64_t)cell->version);
    store_u64(fixed + sizeof(uint64_t), (uint64_t)cell->committed);
    store_u64(fixed + 2 * sizeof(uint64_t), (uint64_t)cell->ended);
    fixed[3 * sizeof(uint64_t)] = cell->is_blob;
    if (cell->is_blob)
        put_blob(block, &cell->blob);
    else
        buf_put_sized(block, cell->value);
}

struct varve_cell cell_block_take(struct cursor *block) {
    struct varve_cell cell = {0};
    take_column(block, &cell.column);
    cell.version = (int64_t)cursor_u64(block);
    cell.committed = (int64_t)cursor_u64(block);
    cell.ended = (int64_t)cursor_u64(block);
    cell.is_blob = cursor_u8(block);
    if (cell.is_blob)
        take_blob(block, &cell.blob);
    else
        cell.value = cursor_sized(block);
    return cell;
}

/* ---- Gets ---- */

int cell_block_answer_get(struct varve_table *table, const Wire__Get *get, struct buf *block,
                          vv_error *err) {
    for (size_t i = 0; i < get->n_columns && block->len < CELL_BLOCK_BYTES; i++) {
        const struct varve_column column = wire_to_column(get->columns[i]);
        struct varve_cell *cell = NULL;
        if (varve_get(table, &column, get->as_of, &cell, err) < 0) return vv_error_code(err);
        buf_put_u8(block, cell != NULL);
        if (cell) cell_block_put(block, cell);
        varve_cell_free(cell);
    }
    return buf_check(block, err);
}

int cell_block_read_get(vv_slice block, size_t asked, struct varve_cell **out, vv_error *err) {
    struct cursor c = cursor_over(block);
    size_t done = 0;
    for (; done < asked && (done == 0 || cursor_more(&c)); done++) {
        const bool has_cell = cursor_u8(&c);
        const struct varve_cell cell = has_cell ? cell_block_take(&c) : (struct varve_cell){0};
        if (c.bad) return vv_fail(err, -EPROTO, "the answer has a malformed cell");
        if (has_cell && cell_copy_out(&cell, &out[done], err) < 0) return vv_error_code(err);
    }
    return (int)done;
}

/* ---- Batches ---- */

void cell_block_put_operation(struct buf *block, uint32_t table, const struct operation *op) {
    buf_put_varint(block, op->kind);
    buf_put_varint(block, table);
    put_column(block, &op->column);
    buf_put_u64(block, (uint64_t)op->version);
    buf_put_sized(block, op->value);
    if (op->kind == OP_PUT_REFERENCE) put_blob(block, &op->blob);
}

struct operation cell_block_take_operation(struct cursor *block, uint32_t *table) {
    struct operation op = {.kind = (enum operation_kind)cursor_bounded(block, OP_ALLOW_RESERVE)};
    *table = cursor_bounded(block, UINT32_MAX);
    take_column(block, &op.column);
    op.version = (int64_t)cursor_u64(block);
    op.value = cursor_sized(block);
    if (op.kind == OP_PUT_REFERENCE) take_blob(block, &op.blob);
    return op;
}

static int check_sizes(uint64_t *counted_bytes, const struct operation *op, vv_error *err) {
    if (op->kind == OP_ALLOW_RESERVE) return 0;
    if (schema_check_key(op->column.row, "row key", err) < 0 ||
        schema_check_key(op->column.qualifier, "qualifier", err) < 0 ||
        batch_check_value(op->value.len, err) < 0)
        return vv_error_code(err);
    return batch_count(counted_bytes, &op->column, op->kind == OP_PUT_BLOB ? 0 : op->value.len,
                       err);
}

void pending_batch_add(struct pending_batch *batch, uint32_t table, const struct operation *op) {
    if (batch->failure.code || check_sizes(&batch->counted_bytes, op, &batch->failure) < 0) return;
    cell_block_put_operation(&batch->operations, table, op);
    (void)buf_check(&batch->operations, &batch->failure);
}

void pending_batch_clear(struct pending_batch *batch) {
    if (batch->operations.capacity > CELL_BLOCK_BYTES) buf_free(&batch->operations);
    buf_clear(&batch->operations);
    batch->counted_bytes = 0;
    batch->failure.code = 0;
}
