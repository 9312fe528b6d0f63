/* Gets and scans. */
#include "table/get_and_scan.h"

#include <stdlib.h>

#include "base/slice.h"
#include "region/catalog/table_handle.h"
#include "region/scan.h"
#include "table/conditions.h"
#include "table/db.h"

struct varve_scan {
    const struct backend *backend;
    struct varve_table *table;
    struct region_scan *cells;
    bool has_ended;
    struct varve_filter filter;
    struct buf blob; /* The bytes of one that the filter looks at. */
    uint64_t limit;
    uint64_t rows; /* These two only with a limit. */
    struct buf last_row;
    uint8_t operand[];
};

void read_put_prefix_end(struct buf *out, vv_slice prefix) {
    while (prefix.len > 0 && prefix.ptr[prefix.len - 1] == UINT8_MAX) prefix.len--;
    if (prefix.len == 0) return;
    buf_put(out, slice_of(prefix.ptr, prefix.len - 1));
    buf_put_u8(out, (uint8_t)(prefix.ptr[prefix.len - 1] + 1));
}

static int open_cells(struct varve_scan *scan, struct varve_table *table, struct varve_query query,
                      vv_error *err) {
    struct buf end = {0};
    if (query.one_row) {
        scan->has_ended = !slice_starts_with(query.from_row, query.prefix);
    } else if (query.prefix.len > 0) {
        read_put_prefix_end(&end, query.prefix);
        if (slice_compare(query.from_row, query.prefix) < 0) query.from_row = query.prefix;
        if (slice_end_within(buf_slice(&end), query.to_row)) query.to_row = buf_slice(&end);
    }
    int status = buf_check(&end, err);
    if (status == 0) status = region_scan_open(table, &query, &scan->cells, err);
    buf_free(&end);
    return status;
}

int embedded_scan_open(struct varve_table *table, const struct varve_query *query,
                       struct varve_scan **out, vv_error *err) {
    if (filter_check(&query->filter, err) < 0) return vv_error_code(err);
    struct varve_scan *const scan = malloc(sizeof *scan + query->filter.operand.len);
    if (!scan) return vv_fail_memory(err);
    *scan = (struct varve_scan){.backend = table->backend, .table = table, .limit = query->limit};
    uint8_t *space = scan->operand;
    if (query->kind != VARVE_SCAN_CHANGES)
        scan->filter =
            (struct varve_filter){query->filter.test, slice_copy_to(&space, query->filter.operand)};
    if (open_cells(scan, table, *query, err) < 0) {
        free(scan);
        return vv_error_code(err);
    }
    *out = scan;
    return 0;
}

static int load_blob(struct varve *db, const struct varve_blob *blob, struct buf *out,
                     vv_error *err) {
    buf_clear(out);
    if (blob->size == 0) return 0;
    uint8_t *const space = buf_extend(out, blob->size);
    return space ? varve_blob_read(db, blob, 0, blob->size, space, err) : vv_fail_memory(err);
}

/* No pin keeps a blob of a table without history, so it may go with its cell during a scan. */
static bool has_gone(struct varve_table *table, const struct varve_cell *cell) {
    if (!table->schema->no_history) return false;
    const struct varve_query query = {.from_row = cell->column.row,
                                      .one_row = true,
                                      .columns = &cell->column,
                                      .column_count = 1,
                                      .has_version_range = true,
                                      .min_version = cell->version,
                                      .max_version = cell->version};
    struct region_scan *scan = NULL;
    struct varve_cell present = {0};
    vv_error ignored;
    int found = region_scan_open(table, &query, &scan, &ignored);
    if (found == 0) found = region_scan_next(scan, &present, &ignored);
    region_scan_close(scan);
    return found > 0 ? present.committed != cell->committed : found == 0 || found == -ENOENT;
}

static int passes(struct varve_scan *scan, const struct varve_cell *cell, vv_error *err) {
    if (scan->filter.test == VARVE_ANY) return 1;
    if (cell->is_blob && load_blob(db_of(scan->table), &cell->blob, &scan->blob, err) < 0)
        return has_gone(scan->table, cell) ? 0 : vv_error_code(err);
    return filter_passes(&scan->filter, cell->is_blob ? buf_slice(&scan->blob) : cell->value);
}

int embedded_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    while (!scan->has_ended) {
        int found = region_scan_next(scan->cells, cell, err);
        if (found <= 0) return found;
        const bool is_new_row =
            scan->limit > 0 && !slice_equal(cell->column.row, buf_slice(&scan->last_row));
        scan->has_ended = is_new_row && scan->rows == scan->limit;
        found = scan->has_ended ? 0 : passes(scan, cell, err);
        if (found > 0 && is_new_row) {
            scan->rows++;
            buf_set(&scan->last_row, cell->column.row);
            if (scan->last_row.failed) return vv_fail_memory(err);
        }
        if (found != 0) return found;
    }
    return 0;
}

void embedded_scan_close(struct varve_scan *scan) {
    region_scan_close(scan->cells);
    buf_free(&scan->blob);
    buf_free(&scan->last_row);
    free(scan);
}

/* Returns as varve_get does. The caller closes *scan, which starts as NULL, in any case. */
static int find_cell(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                     bool wants_value, struct region_scan **scan, struct varve_cell *cell,
                     vv_error *err) {
    const struct varve_query query = {.from_row = column->row,
                                      .one_row = true,
                                      .columns = column,
                                      .column_count = 1,
                                      .as_of = as_of,
                                      .lengths_only = !wants_value};
    if (region_scan_open(table, &query, scan, err) < 0) return vv_error_code(err);
    return region_scan_next(*scan, cell, err);
}

int embedded_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
                 struct varve_cell **out, vv_error *err) {
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int status = find_cell(table, column, as_of, true, &scan, &cell, err);
    if (status > 0) status = cell_copy_out(&cell, out, err);
    region_scan_close(scan);
    return status;
}

/* Pins a time by opening a scan. The present stands for now, not for the last commit, since a ttl
 * may have run out after that. */
static int pin_instant(struct varve_table *table, int64_t *as_of, struct region_scan **pin,
                       vv_error *err) {
    const bool is_present = *as_of == VARVE_PRESENT;
    for (;;) {
        if (is_present) *as_of = varve_now(db_of(table));
        const int status =
            region_scan_open(table, &(struct varve_query){.as_of = *as_of}, pin, err);
        /* Otherwise retention has removed that time already, and a later one will do. */
        if (status != -ERANGE || !is_present) return status;
    }
}

static int get_first(struct varve_table *table, const struct varve_column *columns, size_t count,
                     int64_t as_of, struct varve_cell **out, vv_error *err) {
    (void)count;
    return varve_get(table, columns, as_of, out, err) < 0 ? vv_error_code(err) : 1;
}

int embedded_get_many(struct varve_table *table, const struct varve_column *columns, size_t count,
                      int64_t as_of, struct varve_cell **out, vv_error *err) {
    struct region_scan *pin = NULL;
    int status = pin_instant(table, &as_of, &pin, err);
    if (status == 0) status = cells_get_all(get_first, table, columns, count, as_of, out, err);
    region_scan_close(pin);
    return status;
}

int read_latest(struct varve_table *table, const struct varve_column *column, bool wants_value,
                struct latest *out, vv_error *err) {
    struct region_scan *scan = NULL;
    struct varve_cell cell = {0};
    int status = find_cell(table, column, VARVE_PRESENT, wants_value, &scan, &cell, err);
    out->exists = status > 0;
    out->version = cell.version;
    out->committed = cell.committed;
    buf_set(&out->value, wants_value ? cell.value : SLICE_EMPTY);
    if (status > 0 && wants_value && cell.is_blob)
        status = load_blob(db_of(table), &cell.blob, &out->value, err);
    region_scan_close(scan);
    return status < 0 ? status : buf_check(&out->value, err);
}

/* ---- Handing cells over, for every back end ---- */

int cell_copy_out(const struct varve_cell *cell, struct varve_cell **out, vv_error *err) {
    struct varve_cell *copy =
        malloc(sizeof *copy + cell->column.row.len + cell->column.qualifier.len + cell->value.len);
    if (!copy) return vv_fail_memory(err);
    *copy = *cell;
    uint8_t *space = (uint8_t *)(copy + 1);
    copy->column.row = slice_copy_to(&space, cell->column.row);
    copy->column.qualifier = slice_copy_to(&space, cell->column.qualifier);
    copy->value = slice_copy_to(&space, cell->value);
    *out = copy;
    return 1;
}

void varve_cell_free(struct varve_cell *cell) {
    free(cell);
}

int cells_get_all(cells_getter *get, struct varve_table *table, const struct varve_column *columns,
                  size_t count, int64_t as_of, struct varve_cell **out, vv_error *err) {
    /* The cells go to another array first, since a failure must leave `out` untouched. */
    struct varve_cell **const cells = calloc(count + 1, sizeof *cells);
    if (!cells) return vv_fail_memory(err);
    int got = 0;
    for (size_t done = 0; got >= 0 && (done += (size_t)got) < count;)
        got = get(table, columns + done, count - done, as_of, cells + done, err);
    for (size_t i = 0; i < count; i++) {
        if (got < 0)
            varve_cell_free(cells[i]);
        else
            out[i] = cells[i];
    }
    free(cells);
    return VV_MIN(got, 0);
}
