#include "rpc/get_codec.h"

#include "table/get_and_scan.h"

void get_put_columns(struct buf *out, const struct varve_column *columns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        struct varve_column column = columns[i];
        code_column(WRITER(out), &column);
    }
}

int get_answer(struct varve_table *table, struct coder *asked, int64_t as_of, struct buf *out,
               vv_error *err) {
    while (cursor_more(&asked->in) && out->len < PIECE_MAX_BYTES) {
        struct varve_column column = {0};
        struct varve_cell *cell = NULL;
        code_column(asked, &column);
        if (asked->in.bad) return fail_malformed_call(err);
        if (varve_get(table, &column, as_of, &cell, err) < 0) return vv_error_code(err);
        code_number(WRITER(out), cell != NULL);
        if (cell) code_cell(WRITER(out), cell);
        varve_cell_free(cell);
    }
    return 0;
}

int get_take_cells(struct coder *given, size_t most, struct varve_cell **out, vv_error *err) {
    size_t done = 0;
    for (; done < most && (done == 0 || cursor_more(&given->in)); done++) {
        struct varve_cell cell = {0};
        const bool has_cell = code_number(given, false);
        if (has_cell) code_cell(given, &cell);
        if (given->in.bad) return vv_fail(err, -EPROTO, "the answer has a malformed cell");
        if (has_cell && cell_copy_out(&cell, &out[done], err) < 0) return vv_error_code(err);
    }
    return (int)done;
}
