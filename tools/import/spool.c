#include "tools/import/spool.h"

#include "tools/import/temp_file.h"

enum {
    BLOCK_BYTES = 256 << 10
};

static int write_block(struct spool *s, vv_error *err) {
    if (!s->file && temp_file_open(&s->file, err) < 0) return vv_error_code(err);
    if (temp_file_write(s->file, slice_of(&s->block.len, sizeof s->block.len), err) < 0 ||
        temp_file_write(s->file, buf_slice(&s->block), err) < 0) {
        return vv_error_code(err);
    }
    buf_clear(&s->block);
    return 0;
}

int spool_put(struct spool *s, const struct spooled_cell *cell, vv_error *err) {
    const bool is_same_row = slice_equal(cell->column.row, buf_slice(&s->row));
    if (!is_same_row) buf_set(&s->row, cell->column.row);
    buf_put_varint(&s->block, cell->line);
    buf_put_sized(&s->block, is_same_row ? SLICE_EMPTY : cell->column.row);
    buf_put_varint(&s->block, cell->column.family);
    buf_put_sized(&s->block, cell->column.qualifier);
    /* This makes the commonest version the shortest. */
    buf_put_varint(&s->block, (uint64_t)(cell->version ^ VARVE_AUTO_VERSION));
    buf_put_sized(&s->block, cell->value);
    if (buf_check(&s->block, err) < 0 || buf_check(&s->row, err) < 0) return vv_error_code(err);
    return s->block.len < BLOCK_BYTES ? 0 : write_block(s, err);
}

int spool_finish(struct spool *s, vv_error *err) {
    if (s->block.len > 0 && write_block(s, err) < 0) return vv_error_code(err);
    return s->file ? temp_file_rewind(s->file, err) : 0;
}

static int fail_damaged(vv_error *err) {
    return vv_fail(err, -EIO, "a temporary file is damaged");
}

static int read_block(struct spool *s, vv_error *err) {
    size_t len = 0;
    int rc = s->file ? temp_file_read(s->file, &len, sizeof len, err) : 0;
    if (rc <= 0) return rc;
    buf_clear(&s->block);
    if (!buf_extend(&s->block, len)) return vv_fail_memory(err);
    rc = temp_file_read(s->file, s->block.ptr, len, err);
    s->unread = cursor_over(buf_slice(&s->block));
    return rc == 0 ? fail_damaged(err) : rc;
}

int spool_next(struct spool *s, struct spooled_cell *out, vv_error *err) {
    const int rc = cursor_more(&s->unread) ? 1 : read_block(s, err);
    if (rc <= 0) return rc;
    out->line = cursor_varint(&s->unread);
    const vv_slice row = cursor_sized(&s->unread);
    if (row.len > 0) buf_set(&s->row, row);
    out->column.row = buf_slice(&s->row);
    out->column.family = cursor_bounded(&s->unread, VARVE_MAX_FAMILIES - 1);
    out->column.qualifier = cursor_sized(&s->unread);
    out->version = (int64_t)cursor_varint(&s->unread) ^ VARVE_AUTO_VERSION;
    out->value = cursor_sized(&s->unread);
    if (s->unread.bad) return fail_damaged(err);
    return s->row.failed ? vv_fail_memory(err) : 1;
}

void spool_free(struct spool *s) {
    temp_file_close(s->file);
    buf_free(&s->block);
    buf_free(&s->row);
}
