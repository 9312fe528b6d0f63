#include "fuse/daemon/requests/inspect_cell.h"

enum {
    VALUE_SHOWN_BYTES = 64
};

int inspect_cell_add(struct reply_stream *out, struct line *l, const struct cell *cell,
                     const struct varve_blob *blob) {
    static const char *const kinds[] = {
        [CELL_DELETE_RANGE] = "delete-range",
        [CELL_DELETE_COLUMN] = "delete-column",
        [CELL_DELETE_VERSION] = "delete-version",
        [CELL_VALUE] = "put",
        [CELL_BLOB] = "put-blob",
    };
    line_text(l, "kind", kinds[cell->kind]);
    line_bytes(l, "row", cell->row);
    line_bytes(l, "qualifier", cell->qualifier);
    line_number(l, "version", cell->version);
    line_time(l, "born", cell->born);
    line_time(l, "died", cell->died);
    line_size(l, "bytes", blob ? blob->size : cell->value.len);
    if (blob) {
        line_id(l, "pack", blob->pack);
        line_number(l, "record", blob->record);
        line_nothing(l, "value");
    } else {
        line_nothing(l, "pack");
        line_nothing(l, "record");
        line_bytes(l, "value", slice_head(cell->value, VALUE_SHOWN_BYTES));
    }
    return result_table_add(out, l);
}

int inspect_cell_add_stored(struct reply_stream *out, struct line *l, const struct cell *cell) {
    struct varve_blob blob;
    vv_error malformed; /* Then its bytes are what there is to see. */
    const bool is_blob =
        cell->kind == CELL_BLOB && blob_name_get(cell->value, &blob, &malformed) == 0;
    return inspect_cell_add(out, l, cell, is_blob ? &blob : NULL);
}
