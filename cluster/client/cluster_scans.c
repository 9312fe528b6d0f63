/* A client's scans. Each page is asked of whichever node has the next rows by then, as of one
 * pinned time; so a move, a split or a server's death between two pages changes nothing. */
#include "cluster/client/node_calls.h"
#include "cluster/client/read_time.h"
#include "cluster/metastore/catalog_lock.h"
#include "region/catalog/schema.h"
#include "region/set_state.h"
#include "rpc/scan_pages.h"
#include "table/conditions.h"
#include "table/get_and_scan.h"

struct cluster_scan {
    const struct backend *backend;
    const struct cluster_table *table;
    struct varve_pin *pin;
    struct varve_pin *since_pin;
    struct page_reader pages;

    struct buf from_row; /* The rows that are still to come. */
    struct buf end_row;
    bool has_ended;
    struct owned_rows span; /* Those of them that the last page's node had. */
    uint64_t rows;          /* Yielded so far. These two only with a limit. */
    struct buf last_row;
};

static int try_fetching(struct cluster_scan *s, Wire__Answer **answer, vv_error *err) {
    const struct cluster_table *const t = s->table;
    Wire__Query query = *s->pages.query;
    if (s->from_row.failed || s->end_row.failed || s->last_row.failed) return vv_fail_memory(err);
    if (client_check_not_destroyed(t, err) < 0 ||
        shared_find_span(t->mirrored, buf_slice(&s->from_row), buf_slice(&s->end_row),
                         query.reverse, &s->span, err) < 0)
        return vv_error_code(err);
    if (!query.one_row) {
        query.from_row = wire_bytes(buf_slice(&s->span.from_row));
        query.to_row = wire_bytes(buf_slice(&s->span.end_row));
    }
    /* The node is asked for a scan that starts at the bookmark's row. That row counts towards its
     * limit even if some of its cells have been yielded already. */
    Wire__Bookmark *const bookmark = page_reader_bookmark(&s->pages);
    const bool is_amid_row =
        bookmark && s->rows > 0 && slice_equal(wire_slice(bookmark->row), buf_slice(&s->last_row));
    if (bookmark) bookmark->row_number = 1;
    if (query.limit > 0) query.limit -= s->rows - is_amid_row;
    Wire__Scan *const scan =
        WIRE_NEW(scan, .query = &query, .bookmark = bookmark, .page_bytes = s->pages.page_bytes);
    struct peer_rpc rpc = client_rpc_to(t->client, s->span.owner);
    const int status =
        client_try(&rpc, WIRE_CALL(SCAN, .scan = scan, .table = t->id), CALL_IDEMPOTENT, err);
    /* A failure that is final keeps its answer, since the cells before damage are good. */
    if (!peer_rpc_is_retryable(status)) *answer = peer_rpc_take_answer(&rpc);
    peer_rpc_finish(&rpc);
    return status;
}

static void fetch_page(struct cluster_scan *s) {
    struct retry retry = retry_begin(s->table->client);
    Wire__Answer *answer = NULL;
    vv_error err;
    int status = 0;
    do {
        status = try_fetching(s, &answer, &err);
    } while (retry_again(&retry, &status, &err));
    status = read_time_note_outcome(s->table->client, status);
    page_reader_accept(&s->pages, answer, status < 0 ? &err : NULL);
}

/* Where the span ends, in the scan's direction. */
static vv_slice far_end_of_span(const struct cluster_scan *s) {
    return buf_slice(s->pages.query->reverse ? &s->span.from_row : &s->span.end_row);
}

static bool is_in_last_span(const struct cluster_scan *s) {
    return slice_equal(far_end_of_span(s),
                       buf_slice(s->pages.query->reverse ? &s->from_row : &s->end_row));
}

/* Goes on from the bookmark, or else with the next node's rows. */
static void turn_page(struct cluster_scan *s) {
    const Wire__Query *const query = s->pages.query;
    const Wire__Bookmark *const bookmark = page_reader_bookmark(&s->pages);
    s->has_ended =
        !bookmark && (is_in_last_span(s) || (query->limit > 0 && s->rows == query->limit));
    if (s->has_ended) return;
    buf_set(query->reverse ? &s->end_row : &s->from_row,
            bookmark ? wire_slice(bookmark->row) : far_end_of_span(s));
    if (bookmark && query->reverse) buf_put_u8(&s->end_row, 0); /* To include that row. */
    fetch_page(s);
}

int cluster_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    struct cluster_scan *const s = (struct cluster_scan *)scan;
    int status = 0;
    while (!s->has_ended && (status = page_reader_next(&s->pages, cell, err)) == 0) turn_page(s);
    if (status > 0 && s->pages.query->limit > 0 &&
        !slice_equal(cell->column.row, buf_slice(&s->last_row))) {
        s->rows++;
        buf_set(&s->last_row, cell->column.row);
    }
    return status;
}

void cluster_scan_close(struct varve_scan *scan) {
    struct cluster_scan *const s = (struct cluster_scan *)scan;
    page_reader_free(&s->pages);
    varve_unpin(s->pin);
    varve_unpin(s->since_pin);
    owned_rows_free(&s->span);
    buf_free(&s->from_row);
    buf_free(&s->end_row);
    buf_free(&s->last_row);
    free(s);
}

/* ---- Opening ---- */

static void set_range(struct cluster_scan *s, const struct varve_query *query) {
    buf_set(&s->from_row, query->from_row);
    buf_set(&s->end_row, query->one_row ? query->from_row : SLICE_EMPTY);
    if (query->one_row) {
        buf_put_u8(&s->end_row, 0);
        return;
    }
    buf_raise(&s->from_row, query->prefix);
    read_put_prefix_end(&s->end_row, query->prefix);
    if (slice_end_within(query->to_row, buf_slice(&s->end_row)))
        buf_set(&s->end_row, query->to_row);
}

/* Whether the first page is all that the scan will need of the store. A blob is read later, so it
 * needs the pin; but the filesystem reads a scan's blobs at once, and starts again if they have
 * gone. */
static bool is_self_contained(const struct cluster_scan *s) {
    if (s->pages.failure.code) return true;
    if (page_reader_bookmark(&s->pages) || !is_in_last_span(s)) return false;
    if (schema_is_system(varve_table_schema(s->table->mirrored))) return true;
    for (struct cursor cells = s->pages.cells; cursor_more(&cells);)
        if (cell_block_take(&cells).is_blob) return false;
    return true;
}

static int post_pin(const struct cluster_table *t, int64_t time, struct varve_pin **pin,
                    vv_error *err) {
    struct varve_pin *const unposted = *pin;
    if (!unposted) return 0;
    if (pins_add(&t->client->pins, t->mirrored, time, PIN_UNLESS_POSTED, pin, err) < 0)
        return vv_error_code(err);
    varve_unpin(unposted);
    return 0;
}

/* Another client may shorten the policy and collect at any moment, unless this thread has the
 * catalog lock. So a scan's pins must be posted. That is a write to the metastore, so the many
 * scans that fit in one page skip it. */
static int post_pins(struct cluster_scan *s, vv_error *err) {
    if (is_self_contained(s) || fencing_token()) return 0;
    if (post_pin(s->table, s->pages.query->as_of, &s->pin, err) < 0) return vv_error_code(err);
    return post_pin(s->table, s->pages.query->since, &s->since_pin, err);
}

static int start(struct cluster_scan *s, struct varve_query query, vv_error *err) {
    const struct cluster_table *const t = s->table;
    query.reverse &= !query.one_row;
    set_range(s, &query);
    if (s->from_row.failed || s->end_row.failed) return vv_fail_memory(err);
    if (filter_check(&query.filter, err) < 0 ||
        read_time_pin(t, buf_slice(&s->from_row), buf_slice(&s->end_row), &query.as_of, &s->pin,
                      err) < 0 ||
        (query.kind == VARVE_SCAN_CHANGES &&
         (client_check_not_future(t->client, VV_MAX(query.since, 0), err) < 0 ||
          pins_add(&t->client->pins, t->mirrored, query.since, PIN_SOON, &s->since_pin, err) <
              0)) ||
        page_reader_start(&s->pages, &query, err) < 0)
        return vv_error_code(err);
    fetch_page(s);
    return page_reader_check_opened(&s->pages, err) < 0 ? vv_error_code(err) : post_pins(s, err);
}

static int try_opening(const struct cluster_table *t, const struct varve_query *query,
                       struct varve_scan **out, vv_error *err) {
    struct cluster_scan *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct cluster_scan){.backend = &cluster_backend, .table = t};
    if (start(s, *query, err) < 0) {
        cluster_scan_close((struct varve_scan *)s);
        return vv_error_code(err);
    }
    *out = (struct varve_scan *)s;
    return 0;
}

int cluster_scan_open(struct varve_table *table, const struct varve_query *query,
                      struct varve_scan **out, vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (t->id == CATALOG_TABLE) {
        if (shared_refresh(mirror_of(t->client), REFRESH_TABLES, err) < 0)
            return vv_error_code(err);
        return varve_scan_open(t->mirrored, query, out, err);
    }
    int status = 0;
    unsigned tries = 0;
    do {
        status = try_opening(t, query, out, err);
    } while (read_time_should_retry(query->as_of, status, &tries));
    return status;
}
