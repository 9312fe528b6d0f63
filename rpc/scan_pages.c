#include "rpc/scan_pages.h"

#include "base/vec.h"

enum {
    FIRST_PAGE_BYTES = 8 << 10, /* A caller may want only the first few cells. */
    PAGE_GROWTH = 4,
    /* To resume in the middle of a column, a scan must pass over its higher versions again. So a
     * page ends between two columns, unless it has grown to this many times the wanted size. */
    MAX_OVERRUN = 8,
};

/* ---- The server's end ---- */

struct paging {
    struct varve_table *table;
    size_t wanted_bytes;
    struct page *page;   /* Its row and qualifier are those of the last cell, */
    uint64_t row_number; /* and so are these two. */
    uint32_t family;
    struct varve_cell from;   /* The bookmark's cell, */
    uint64_t from_row_number; /* and its row's number. */
};

void page_free(struct page *page) {
    buf_free(&page->cells);
    buf_free(&page->row);
    buf_free(&page->qualifier);
}

/* Returns 1 if the page is full, and has made the cell its bookmark instead. */
static int add(struct paging *p, const struct varve_cell *cell) {
    struct page *const page = p->page;
    const struct varve_column *const column = &cell->column;
    const bool is_new_row = !slice_equal(column->row, buf_slice(&page->row));
    if (is_new_row) {
        p->row_number++;
        buf_set(&page->row, column->row);
    }
    const bool is_full = page->cells.len > 0 && page->cells.len >= p->wanted_bytes &&
                         (is_new_row || column->family != p->family ||
                          !slice_equal(column->qualifier, buf_slice(&page->qualifier)) ||
                          page->cells.len >= p->wanted_bytes * MAX_OVERRUN);
    if (!is_full) cell_block_put(&page->cells, cell);
    p->family = column->family;
    if (page->cells.len >= p->wanted_bytes) buf_set(&page->qualifier, column->qualifier);
    if (!is_full) return 0;
    page->bookmark =
        *WIRE_NEW(bookmark, .row_number = p->row_number, .row = wire_bytes(buf_slice(&page->row)),
                  .family = column->family, .qualifier = wire_bytes(buf_slice(&page->qualifier)),
                  .version = cell->version, .committed = cell->committed);
    return 1;
}

typedef bool cell_test(const struct varve_cell *cell, const struct varve_cell *bookmark);

/* Adds the query's cells, but for those that were sent. Returns 1 once the page is full. */
static int add_all(struct paging *p, const struct varve_query *query, cell_test *was_sent,
                   vv_error *err) {
    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    int status = varve_scan_open(p->table, query, &scan, err);
    while (status == 0 && (status = varve_scan_next(scan, &cell, err)) > 0)
        status = was_sent && was_sent(&cell, &p->from) ? 0 : add(p, &cell);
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
static int add_families(struct paging *p, struct varve_query query, uint64_t families,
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
static int finish_column(struct paging *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_cell *const at = &p->from;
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

static int finish_family(struct paging *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_column *const at = &p->from.column;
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

static int finish_row(struct paging *p, const struct varve_query *whole, vv_error *err) {
    const struct varve_column *const at = &p->from.column;
    return add_families(p, within_row(*whole, at->row), UINT64_MAX << at->family << 1, err);
}

static int add_later_rows(struct paging *p, struct varve_query query, vv_error *err) {
    if (query.one_row || (query.limit > 0 && query.limit <= p->from_row_number)) return 0;
    if (query.limit > 0) query.limit -= p->from_row_number;
    struct buf successor = {0};
    buf_put(&successor, p->from.column.row);
    buf_put_u8(&successor, 0);
    if (query.reverse)
        query.to_row = p->from.column.row;
    else
        query.from_row = buf_slice(&successor);
    const int status = successor.failed ? vv_fail_memory(err) : add_all(p, &query, NULL, err);
    buf_free(&successor);
    return status;
}

/* No query starts in the middle of a row, so the rest of the bookmark's row takes up to three. */
static int resume(struct paging *p, const struct varve_query *query, const Wire__Bookmark *from,
                  vv_error *err) {
    if (from->family >= VARVE_MAX_FAMILIES)
        return vv_fail(err, -EPROTO, "a scan's bookmark is malformed");
    p->from =
        (struct varve_cell){{wire_slice(from->row), from->family, wire_slice(from->qualifier)},
                            .version = from->version,
                            .committed = from->committed};
    p->from_row_number = p->row_number = from->row_number;
    buf_set(&p->page->row, p->from.column.row);
    int status = finish_family(p, query, err);
    if (status == 0) status = finish_row(p, query, err);
    return status == 0 ? add_later_rows(p, *query, err) : status;
}

int page_read(struct varve_table *table, const struct varve_query *query,
              const Wire__Bookmark *from, size_t wanted_bytes, struct page *out, vv_error *err) {
    struct paging p = {.table = table, .wanted_bytes = wanted_bytes, .page = out};
    const int status = from ? resume(&p, query, from, err) : add_all(&p, query, NULL, err);
    if (out->cells.failed || out->row.failed || out->qualifier.failed) {
        buf_clear(&out->cells);
        return vv_fail_memory(err);
    }
    out->has_bookmark = status > 0;
    return VV_MIN(status, 0);
}

int page_answer(struct varve_table *table, const Wire__Scan *scan, struct page *out,
                vv_error *err) {
    if (!scan->query) return wire_fail_malformed_call(err);
    const size_t count = scan->query->n_columns;
    if (wire_check_item_count(count, err) < 0) return vv_error_code(err);
    struct varve_column *const columns = calloc(count + 1, sizeof *columns);
    if (!columns) return vv_fail_memory(err);
    for (size_t i = 0; i < count; i++) columns[i] = wire_to_column(scan->query->columns[i]);
    const struct varve_query query = wire_to_query(scan->query, columns);
    const int status = page_read(table, &query, scan->bookmark,
                                 VV_MIN(scan->page_bytes, CELL_BLOCK_BYTES), out, err);
    free(columns);
    return status;
}

/* ---- The client's end ---- */

int page_reader_start(struct page_reader *r, const struct varve_query *query, vv_error *err) {
    if (wire_check_item_count(query->column_count, err) < 0) return vv_error_code(err);
    Wire__Column **const columns = wire_from_columns(query->columns, query->column_count);
    if (!columns) return vv_fail_memory(err);
    const Wire__Query borrowing = wire_from_query(query, columns);
    struct buf packed = {0};
    wire_pack(&borrowing.base, &packed);
    if (!packed.failed) r->query = wire__query__unpack(NULL, packed.len, packed.ptr);
    buf_free(&packed);
    free(columns);
    r->page_bytes = FIRST_PAGE_BYTES;
    return r->query ? 0 : vv_fail_memory(err);
}

void page_reader_free(struct page_reader *r) {
    wire__query__free_unpacked(r->query, NULL);
    wire_answer_free(r->answer);
}

void page_reader_accept(struct page_reader *r, Wire__Answer *answer, const vv_error *failure) {
    wire_answer_free(r->answer);
    r->answer = answer;
    r->cells = cursor_over(answer ? wire_slice(answer->cells) : SLICE_EMPTY);
    if (failure) r->failure = *failure;
    r->page_bytes = VV_MIN(r->page_bytes * PAGE_GROWTH, CELL_BLOCK_BYTES);
}

/* As in the store itself, damage is for varve_scan_next to report. */
int page_reader_check_opened(const struct page_reader *r, vv_error *err) {
    const bool is_refused =
        r->failure.code && r->failure.code != -EBADMSG && !cursor_more(&r->cells);
    return is_refused ? vv_fail_as(err, &r->failure) : 0;
}

int page_reader_next(struct page_reader *r, struct varve_cell *cell, vv_error *err) {
    if (cursor_more(&r->cells)) {
        const struct varve_cell next = cell_block_take(&r->cells);
        if (!r->cells.bad) {
            *cell = next;
            return 1;
        }
        vv_error_set(&r->failure, -EPROTO, "the answer has a malformed cell");
    }
    return r->failure.code ? vv_fail_as(err, &r->failure) : 0;
}
