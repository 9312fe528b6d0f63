#include <stdlib.h>

#include "fuse/daemon/requests/handlers.h"
#include "fuse/daemon/requests/inspect_cell.h"
#include "fuse/daemon/requests/tree.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"

struct inspected {
    struct reply_stream *out;
    struct rows rows;
    struct fs_ref file;
    struct rows_key entry; /* The row that leads to it. Empty for the root. */
};

typedef int cell_visitor(const struct inspected *in, struct varve_table *table,
                         const struct varve_cell *cell);

static int visit_cells(const struct inspected *in, struct varve_table *table,
                       struct varve_query query, cell_visitor *visit) {
    vv_error *const err = in->out->err;
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    query.as_of = in->file.as_of;
    int rc = varve_scan_open(table, &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) rc = visit(in, table, &cell);
    varve_scan_close(scan);
    return rc;
}

/* A directory's entries follow its own row, and may be in either table. */
static int fill_sheet(const struct inspected *in, const char *title, cell_visitor *visit) {
    struct rows_key from;
    struct rows_key to;
    const struct varve_query entry = {.from_row = {in->entry.bytes, in->entry.len},
                                      .one_row = true};
    const struct varve_query own = {.from_row = rows_id_key(&from, in->file.id),
                                    .to_row = rows_id_key(&to, in->file.id + 1)};
    int rc = result_table_begin(in->out, title);
    if (rc == 0 && in->entry.len > 0) {
        rc = visit_cells(in, rows_table_of(&in->rows, in->file.id), entry, visit);
    }
    if (rc == 0) rc = visit_cells(in, in->rows.table, own, visit);
    return rc < 0 ? rc : visit_cells(in, in->rows.scratch, own, visit);
}

static int add_cell(const struct inspected *in, struct varve_table *table,
                    const struct varve_cell *found) {
    const struct varve_schema *const schema = varve_table_schema(table);
    const struct cell cell = {.row = found->column.row,
                              .qualifier = found->column.qualifier,
                              .value = found->value,
                              .version = found->version,
                              .born = found->committed,
                              .died = CELL_ALIVE,
                              .kind = found->is_blob ? CELL_BLOB : CELL_VALUE};
    struct line l = {0};
    line_text(&l, "table", schema->name);
    line_id(&l, "region", inspect_region_of(table, cell.row));
    line_text(&l, "family", schema->families[found->column.family].name);
    return inspect_cell_add(in->out, &l, &cell, found->is_blob ? &found->blob : NULL);
}

static int add_blob(const struct inspected *in, struct varve_table *table,
                    const struct varve_cell *cell) {
    (void)table;
    if (!cell->is_blob) return 0;
    struct pack_record record;
    const int found = inspect_blob(in->rows.db, &cell->blob, &record, in->out->err);
    if (found < 0) return found;
    const struct object_name name = object_name(OBJECT_PACK, cell->blob.pack);
    struct line l = {0};
    line_text(&l, "file", name.text);
    line_number(&l, "record", cell->blob.record);
    if (found) {
        line_number(&l, "offset", record.offset);
        line_size(&l, "bytes", record.size);
    } else {
        line_nothing(&l, "offset");
        line_nothing(&l, "bytes");
    }
    line_size(&l, "raw_bytes", cell->blob.size);
    return result_table_add(in->out, &l);
}

static int find_entry(struct inspected *in, const char *path, vv_error *err) {
    if (!*path) return 0;
    const char *const slash = strrchr(path, '/');
    char *const parent = strndup(path, slash ? (size_t)(slash - path) : 0);
    struct fs_attr dir;
    const int found = parent ? history_path_resolve(&in->rows, parent, in->file.as_of, &dir, err)
                             : vv_fail_memory(err);
    free(parent);
    if (found <= 0) return found;
    rows_entry_key(&in->rows, &in->entry, (struct fs_name){dir.id, slash ? slash + 1 : path});
    return 0;
}

static int show(struct inspected *in, const char *path) {
    struct line l = {0};
    line_text(&l, "path", *path ? path : ".");
    line_number(&l, "inode", (int64_t)in->file.id);
    line_time(&l, "as_of", in->file.as_of);
    if (find_entry(in, path, in->out->err) < 0 || result_table_begin(in->out, "inodes") < 0 ||
        result_table_add(in->out, &l) < 0 || fill_sheet(in, "cells", add_cell) < 0) {
        return vv_error_code(in->out->err);
    }
    return fill_sheet(in, "blobs", add_blob);
}

static int find_and_show(struct varve *db, const char *path, struct reply_stream *out) {
    struct inspected in = {.out = out};
    if (rows_open(db, &in.rows, out->err) < 0) return vv_error_code(out->err);
    const int found = history_path_last(&in.rows, path, &in.file, out->err);
    if (found <= 0) return found < 0 ? found : tree_fail_unknown(path, out->err);
    struct varve_pin *pin = NULL;
    int rc = varve_pin(db, NULL, in.file.as_of, &pin, out->err);
    if (rc == 0) rc = show(&in, path);
    varve_unpin(pin);
    return rc;
}

int handle_inspect_path(const struct service *service, const char *path, struct reply_stream *out) {
    struct system_view view;
    if (tree_commit(service, out->err) < 0 ||
        system_view_open(service->db, SYSTEM_VIEW_TO_READ, &view, out->err) < 0)
        return vv_error_code(out->err);
    return system_view_close(&view, find_and_show(view.db, path, out), out->err);
}
