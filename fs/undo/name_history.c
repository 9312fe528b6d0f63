#include "fs/undo/name_history.h"

struct scan {
    name_holder_visitor *visit;
    void *context;
};

static int visit_entry(void *context, const struct varve_cell *cell, struct period period,
                       vv_error *err) {
    const struct scan *const s = context;
    char name[FS_MAX_NAME + 1];
    struct fs_entry entry = {0};
    if (rows_decode_entry(cell, name, &entry, err) < 0) return vv_error_code(err);
    const struct name_holder holder = {
        {rows_id_of(cell->column.row), name}, entry.id, entry.type, period};
    return s->visit(s->context, &holder, err);
}

int name_history_scan(const struct rows *rows, struct fs_ref dir, const char *name,
                      struct period within, name_holder_visitor *visit, void *context,
                      vv_error *err) {
    struct rows_key row;
    const struct history_query query = {
        .cells = rows_entry_query(rows, &row, (struct fs_name){dir.id, name}, dir.as_of),
        .one_column = true,
        .within = within};
    return history_scan(rows, &query, visit_entry, &(struct scan){visit, context}, err);
}

int name_history_scan_directory(const struct rows *rows, struct fs_ref dir, struct period within,
                                name_holder_visitor *visit, void *context, vv_error *err) {
    struct rows_key from;
    struct rows_key to;
    const struct history_query query = {
        .cells = rows_entries_query(&from, &to, dir, FS_COOKIE_START), .within = within};
    return history_scan(rows, &query, visit_entry, &(struct scan){visit, context}, err);
}
