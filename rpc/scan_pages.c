#include "rpc/scan_pages.h"

#include "base/vec.h"

enum {
    /* Going on within a column means passing its higher versions again, so a piece would rather end
     * with one, until it is this many times the size that is wanted. */
    MAX_OVERRUN = 8
};

struct piece {
    struct varve_table *table;
    const struct bookmark *from;
    struct buf *out;
    size_t wanted_bytes;
    size_t cell_count;
    uint64_t row_number; /* These four are of the last cell. */
    struct buf row;
    uint32_t family;
    struct buf qualifier;
};

/* Returns 1 if the piece is full, and has the cell as its bookmark. */
static int add(struct piece *p, struct varve_cell *cell) {
    const bool is_new_row = !slice_equal(cell->column.row, buf_slice(&p->row));
    if (is_new_row) {
        p->row_number++;
        buf_set(&p->row, cell->column.row);
    }
    const bool is_full = p->cell_count > 0 && p->out->len >= p->wanted_bytes &&
                         (is_new_row || cell->column.family != p->family ||
                          !slice_equal(cell->column.qualifier, buf_slice(&p->qualifier)) ||
                          p->out->len >= p->wanted_bytes * MAX_OVERRUN);
    if (is_full) cell->value = SLICE_EMPTY;
    code_cell(WRITER(p->out), cell);
    p->cell_count++;
    p->family = cell->column.family;
    if (p->out->len >= p->wanted_bytes) buf_set(&p->qualifier, cell->column.qualifier);
    return is_full;
}

typedef bool cell_test(const struct varve_cell *cell, const struct varve_cell *bookmark);

/* Adds the query's cells, but for those that were sent. Returns 1 once the piece is full. */
static int add_all(struct piece *p, const struct varve_query *query, cell_test *was_sent,
                   vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(p->table, query, &scan, err);
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0)
        status = was_sent && was_sent(&cell, &p->from->cell) ? 0 : add(p, &cell);
    varve_scan_close(scan);
    return status;
}

static struct varve_query within_row(struct varve_query query, vv_slice row) {
    query.one_row = true;
    query.from_row = row;
    query.to_row = query.prefix = SLICE_EMPTY;
    query.reverse = false;
    return query;
}

/* As add_all, for those of the cells that are in `families`. */
static int add_families(struct piece *p, struct varve_query query, uint64_t families,
                        vv_error *err) {
    const uint32_t family_count = varve_table_schema(p->table)->family_count;
    VEC(struct varve_column) columns = {0};
    if (!VEC_RESERVE(&columns, query.column_count)) return vv_fail_memory(err);
    for (size_t i = 0; i < query.column_count; i++)
        if (query.columns[i].family < family_count && families >> query.columns[i].family & 1)
            columns.at[columns.len++] = query.columns[i];
    if (query.families == 0 && query.column_count == 0)
        query.families = UINT64_MAX >> (VARVE_MAX_FAMILIES - family_count);
    query.families &= families;
    query.columns = columns.at;
    query.column_count = columns.len;
    const int status = query.families || columns.len > 0 ? add_all(p, &query, NULL, err) : 0;
    VEC_FREE(&columns);
    return status;
}

static int64_t count_above(struct varve_table *table, struct varve_query query, int64_t version,
                           vv_error *err) {
    query.filter = (struct varve_filter){0};
    query.lengths_only = true;
    struct varve_scan *scan = NULL;
    if (varve_scan_open(table, &query, &scan, err) < 0) return vv_error_code(err);
    struct varve_cell cell;
    int64_t count = 0;
    int status;
    while ((status = varve_scan_next(scan, &cell, err)) > 0 && cell.version > version) count++;
    varve_scan_close(scan);
    return status < 0 ? status : count;
}

static bool is_later_put(const struct varve_cell *cell, const struct varve_cell *bookmark) {
    return cell->version == bookmark->version && cell->committed > bookmark->committed;
}

/* The versions that were sent are left out by number, so that their values are not read again. */
static int finish_column(struct piece *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_cell *const at = &p->from->cell;
    struct varve_query query = within_row(*whole, at->column.row);
    query.families = 0;
    query.columns = &at->column;
    query.column_count = 1;
    if (query.kind == VARVE_SCAN_CELLS && query.versions != VARVE_ALL_VERSIONS) {
        const int64_t passed = count_above(p->table, query, at->version, err);
        if (passed < 0 || passed >= query.versions) return (int)VV_MIN(passed, 0);
        query.versions -= (uint32_t)passed;
    }
    if (!query.has_version_range) query.min_version = INT64_MIN;
    query.has_version_range = true;
    query.max_version = at->version;
    return add_all(p, &query, is_later_put, err);
}

static int finish_family(struct piece *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_column *const at = &p->from->cell.column;
    const bool has_versions =
        whole->kind == VARVE_SCAN_CELLS ? whole->versions > 1 : whole->kind == VARVE_SCAN_HISTORY;
    int status = has_versions ? finish_column(p, whole, err) : 0;
    struct buf first = {0};
    buf_put(&first, at->qualifier);
    if (has_versions) buf_put_u8(&first, 0);
    struct varve_query query = within_row(*whole, at->row);
    query.from_qualifier = buf_slice(&first);
    if (status == 0) status = buf_check(&first, err);
    if (status == 0) status = add_families(p, query, UINT64_C(1) << at->family, err);
    buf_free(&first);
    return status;
}

static int finish_row(struct piece *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_column *const at = &p->from->cell.column;
    return add_families(p, within_row(*whole, at->row), UINT64_MAX << at->family << 1, err);
}

static int add_later_rows(struct piece *p, struct varve_query query, vv_error *err) {
    if (query.one_row || (query.limit > 0 && query.limit <= p->from->row_number)) return 0;
    if (query.limit > 0) query.limit -= p->from->row_number;
    struct buf successor = {0};
    buf_put(&successor, p->from->cell.column.row);
    buf_put_u8(&successor, 0);
    if (query.reverse)
        query.to_row = p->from->cell.column.row;
    else
        query.from_row = buf_slice(&successor);
    const int status = successor.failed ? vv_fail_memory(err) : add_all(p, &query, NULL, err);
    buf_free(&successor);
    return status;
}

static int resume(struct piece *p, const struct varve_query *query, vv_error *err) {
    if (p->from->cell.column.family >= VARVE_MAX_FAMILIES)
        return vv_fail(err, -EPROTO, "a scan's bookmark is malformed");
    buf_set(&p->row, p->from->cell.column.row);
    int status = finish_family(p, query, err);
    if (status == 0) status = finish_row(p, query, err);
    return status == 0 ? add_later_rows(p, *query, err) : status;
}

int piece_read(struct varve_table *table, const struct varve_query *query,
               const struct bookmark *from, size_t wanted_bytes, struct buf *out,
               uint64_t *row_number, vv_error *err) {
    struct piece p = {table, from, out, wanted_bytes, .row_number = from->row_number};
    const int status = from->row_number ? resume(&p, query, err) : add_all(&p, query, NULL, err);
    *row_number = status > 0 ? p.row_number : 0;
    out->failed |= p.row.failed || p.qualifier.failed;
    buf_free(&p.row);
    buf_free(&p.qualifier);
    return VV_MIN(status, 0);
}

void piece_put_query(struct buf *out, struct varve_query query) {
    code_query(WRITER(out), &query);
    for (size_t i = 0; i < query.column_count; i++) {
        struct varve_column column = query.columns[i];
        column.row = SLICE_EMPTY;
        code_column(WRITER(out), &column);
    }
}

int piece_answer(struct varve_table *table, struct coder *asked, uint64_t wanted_bytes,
                 struct buf *out, uint64_t *row_number, vv_error *err) {
    struct varve_query query = {0};
    code_query(asked, &query);
    if (query.column_count > CALL_MAX_ITEMS)
        return vv_fail(
            err, -E2BIG,
            "through a mount or in a cluster, a call can list at most %d rows or columns",
            CALL_MAX_ITEMS);
    struct varve_column *const columns = calloc(query.column_count + 1, sizeof *columns);
    if (!columns) return vv_fail_memory(err);
    for (size_t i = 0; i < query.column_count; i++) code_column(asked, &columns[i]);
    query.columns = columns;
    struct bookmark from = {0};
    if (cursor_more(&asked->in)) {
        CODE(asked, from.row_number);
        code_cell(asked, &from.cell);
    }
    const size_t bytes = (size_t)VV_MIN(wanted_bytes, PIECE_MAX_BYTES);
    const int status = asked->in.bad
                           ? fail_malformed_call(err)
                           : piece_read(table, &query, &from, bytes, out, row_number, err);
    free(columns);
    return status;
}
