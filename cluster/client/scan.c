/* A client's scans. Each piece is asked of whoever has the next rows by then, as of one pinned
 * time; so a move, a split or a server's death in between changes nothing. */
#include "cluster/client/calls.h"
#include "cluster/client/instant.h"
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
    struct buf encoded;       /* The query, and then its columns. */
    struct varve_query query; /* Borrows from that. */
    vv_slice columns;

    struct buf from_row; /* The rows that are still to come. */
    struct buf end_row;
    bool has_ended;
    struct owned_rows span; /* Those that the last piece was asked of. */
    struct buf bookmark;    /* A cell, unless the next piece starts with a row. */
    uint64_t rows;          /* Yielded so far. These two only with a limit. */
    struct buf last_row;

    int64_t piece_bytes;
    Cluster__Answer *piece; /* Unless its number is 0, the last cell is a bookmark. */
    struct coder cells;
    vv_error failure; /* Comes after the piece's cells. Its code is 0 until there is one. */
};

static void put_request(const struct cluster_scan *s, struct buf *out) {
    struct varve_query query = s->query;
    if (!query.one_row) {
        query.from_row = buf_slice(&s->span.from_row);
        query.to_row = buf_slice(&s->span.end_row);
    }
    struct varve_cell bookmark = {0};
    if (s->bookmark.len > 0)
        code_cell(&(struct coder){.in = cursor_over(buf_slice(&s->bookmark))}, &bookmark);
    /* To the server, the bookmark's row is the first. */
    const bool is_amid_row = s->bookmark.len > 0 && s->rows > 0 &&
                             slice_equal(bookmark.column.row, buf_slice(&s->last_row));
    if (query.limit > 0) query.limit -= s->rows - is_amid_row;
    code_query(WRITER(out), &query);
    buf_put(out, s->columns);
    if (s->bookmark.len == 0) return;
    code_number(WRITER(out), 1);
    buf_put(out, buf_slice(&s->bookmark));
}

static void drop_piece(struct cluster_scan *s) {
    if (s->piece) cluster__answer__free_unpacked(s->piece, NULL);
    s->piece = NULL;
    s->cells = (struct coder){0};
}

static int try_fetching(struct cluster_scan *s, vv_error *err) {
    const struct cluster_table *const t = s->table;
    if (shared_find_span(t->mirrored, buf_slice(&s->from_row), buf_slice(&s->end_row),
                         s->query.reverse, &s->span, err) < 0)
        return vv_error_code(err);
    struct buf request = {0};
    put_request(s, &request);
    Cluster__Call call = call_of(CLUSTER__METHOD__SCAN);
    call.table = t->id;
    call.number = s->piece_bytes;
    call.packed = wire_bytes(buf_slice(&request));
    struct talk talk = client_talk_to(t->client, s->span.owner);
    int status = buf_check(&request, err);
    if (status == 0) status = client_try(&talk, &call, CALL_REPEATABLE, err);
    /* The cells before damage are good. */
    if (!talk_may_pass(status) && talk.answer) {
        s->piece = talk.answer;
        s->cells.in = cursor_over(slice_of_field(s->piece->packed));
        if (status < 0) s->piece->number = 0;
        talk.answer = NULL;
    }
    talk_end(&talk);
    buf_free(&request);
    return status;
}

static void fetch(struct cluster_scan *s) {
    drop_piece(s);
    struct retry retry = retry_begin(s->table->client);
    vv_error err;
    int status = s->from_row.failed || s->end_row.failed || s->bookmark.failed || s->last_row.failed
                     ? vv_fail_memory(&err)
                     : try_fetching(s, &err);
    while (retry_again(&retry, &status, &err)) status = try_fetching(s, &err);
    if (instant_note_outcome(s->table->client, status) < 0) s->failure = err;
    s->piece_bytes = piece_next_bytes(s->piece_bytes);
}

static void go_on_from(struct cluster_scan *s, struct varve_cell *bookmark) {
    buf_clear(&s->bookmark);
    code_cell(WRITER(&s->bookmark), bookmark);
    buf_set(s->query.reverse ? &s->end_row : &s->from_row, bookmark->column.row);
    if (s->query.reverse) buf_put_u8(&s->end_row, 0);
    fetch(s);
}

static vv_slice border_of_span(const struct cluster_scan *s) {
    return buf_slice(s->query.reverse ? &s->span.from_row : &s->span.end_row);
}

static bool is_in_last_span(const struct cluster_scan *s) {
    return slice_equal(border_of_span(s), buf_slice(s->query.reverse ? &s->from_row : &s->end_row));
}

static void go_past_span(struct cluster_scan *s) {
    s->has_ended = is_in_last_span(s) || (s->query.limit > 0 && s->rows == s->query.limit);
    if (s->has_ended) return;
    buf_clear(&s->bookmark);
    buf_set(s->query.reverse ? &s->end_row : &s->from_row, border_of_span(s));
    fetch(s);
}

int cluster_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    struct cluster_scan *const s = (struct cluster_scan *)scan;
    while (!s->has_ended) {
        struct varve_cell next = {0};
        const bool has_cell = cursor_more(&s->cells.in);
        if (has_cell) code_cell(&s->cells, &next);
        if (s->cells.in.bad) return vv_fail(err, -EPROTO, "a server sent a malformed cell");
        if (!has_cell && s->failure.code) return vv_fail_as(err, &s->failure);
        if (!has_cell) {
            go_past_span(s);
        } else if (s->piece->number != 0 && cursor_done(&s->cells.in)) {
            go_on_from(s, &next);
        } else {
            if (s->query.limit > 0 && !slice_equal(next.column.row, buf_slice(&s->last_row))) {
                s->rows++;
                buf_set(&s->last_row, next.column.row);
            }
            *cell = next;
            return 1;
        }
    }
    return 0;
}

void cluster_scan_close(struct varve_scan *scan) {
    struct cluster_scan *const s = (struct cluster_scan *)scan;
    drop_piece(s);
    varve_unpin(s->pin);
    varve_unpin(s->since_pin);
    owned_rows_free(&s->span);
    struct buf *const bufs[] = {&s->encoded, &s->from_row, &s->end_row, &s->bookmark, &s->last_row};
    for (size_t i = 0; i < VV_COUNT(bufs); i++) buf_free(bufs[i]);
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

static int keep_query(struct cluster_scan *s, struct varve_query query, vv_error *err) {
    query.reverse &= !query.one_row;
    piece_put_query(&s->encoded, query);
    if (buf_check(&s->encoded, err) < 0) return vv_error_code(err);
    struct coder kept = {.in = cursor_over(buf_slice(&s->encoded))};
    code_query(&kept, &s->query);
    s->columns = kept.in.rest;
    return 0;
}

/* Whether the first piece is all that the scan will need of the store. The filesystem reads a
 * scan's blobs at once, and starts again if they have gone. */
static bool is_self_contained(const struct cluster_scan *s) {
    if (s->failure.code) return true;
    if (s->piece->number != 0 || !is_in_last_span(s)) return false;
    if (schema_is_system(varve_table_schema(s->table->mirrored))) return true;
    for (struct coder cells = s->cells; cursor_more(&cells.in);) {
        struct varve_cell cell = {0};
        code_cell(&cells, &cell);
        if (cell.is_blob) return false;
    }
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
 * catalog lock. But a post is a write to the metastore, which the many short scans are spared. */
static int post_pins(struct cluster_scan *s, vv_error *err) {
    if (is_self_contained(s) || fencing_token()) return 0;
    if (post_pin(s->table, s->query.as_of, &s->pin, err) < 0) return vv_error_code(err);
    return post_pin(s->table, s->query.since, &s->since_pin, err);
}

static int start(struct cluster_scan *s, struct varve_query query, vv_error *err) {
    const struct cluster_table *const t = s->table;
    set_range(s, &query);
    if (s->from_row.failed || s->end_row.failed) return vv_fail_memory(err);
    if (filter_check(&query.filter, err) < 0 ||
        instant_pin_for(t, buf_slice(&s->from_row), buf_slice(&s->end_row), &query.as_of, &s->pin,
                        err) < 0 ||
        (query.kind == VARVE_SCAN_CHANGES &&
         (client_check_not_future(t->client, VV_MAX(query.since, 0), err) < 0 ||
          pins_add(&t->client->pins, t->mirrored, query.since, PIN_SOON, &s->since_pin, err) <
              0)) ||
        keep_query(s, query, err) < 0)
        return vv_error_code(err);
    fetch(s);
    /* As in the store itself, damage is for varve_scan_next to report. */
    const bool is_refused =
        s->failure.code && s->failure.code != -EBADMSG && !cursor_more(&s->cells.in);
    return is_refused ? vv_fail_as(err, &s->failure) : post_pins(s, err);
}

static int try_opening(const struct cluster_table *t, const struct varve_query *query,
                       struct varve_scan **out, vv_error *err) {
    struct cluster_scan *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct cluster_scan){
        .backend = &cluster_backend, .table = t, .piece_bytes = PIECE_FIRST_BYTES};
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
    } while (instant_take_again(query->as_of, status, &tries));
    return status;
}
