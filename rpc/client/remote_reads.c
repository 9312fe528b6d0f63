/* Gets, scans and blobs. What takes several calls is read as of one pinned time. */
#include "rpc/client/connection.h"
#include "rpc/get_codec.h"
#include "rpc/scan_pages.h"
#include "table/get_and_scan.h"

static int get_some(struct varve_table *table, const struct varve_column *columns, size_t count,
                    int64_t as_of, struct varve_cell **out, vv_error *err) {
    const struct remote_table *const t = remote_table_of(table);
    const size_t asked = VV_MIN(count, GET_COLUMNS_A_CALL);
    struct buf added = {0};
    get_put_columns(&added, columns, asked);
    const struct call call = {.method = CALL_GET, .table = t->number, .time = as_of};
    struct reply reply = {0};
    int status = connection_call(t->connection, call, &added, &reply, err);
    if (status >= 0) status = get_take_cells(&reply.given, asked, out, err);
    return reply_end(&reply, status, err);
}

int remote_get(struct varve_table *table, const struct varve_column *column, int64_t as_of,
               struct varve_cell **out, vv_error *err) {
    struct varve_cell *cell = NULL;
    if (get_some(table, column, 1, as_of, &cell, err) < 0) return vv_error_code(err);
    if (cell) *out = cell;
    return cell != NULL;
}

int remote_get_many(struct varve_table *table, const struct varve_column *columns, size_t count,
                    int64_t as_of, struct varve_cell **out, vv_error *err) {
    if (count == 0) return 0;
    struct varve_pin *pin = NULL;
    int status = remote_table_pin(table, &as_of, &pin, err);
    if (status == 0) status = cells_get_all(get_some, table, columns, count, as_of, out, err);
    varve_unpin(pin);
    return status;
}

struct remote_scan {
    const struct backend *backend;
    const struct remote_table *table;
    struct varve_pin *pin;
    struct varve_pin *since_pin;
    struct buf query;
    int64_t piece_bytes;
    struct reply piece; /* Unless its number is 0, the last cell is a bookmark. */
    vv_error failure;   /* Comes after the piece's cells. Its code is 0 until there is one. */
};

static void fetch(struct remote_scan *s, struct varve_cell *bookmark) {
    struct buf added = {0};
    buf_put(&added, buf_slice(&s->query));
    if (bookmark) {
        code_number(WRITER(&added), s->piece.number);
        code_cell(WRITER(&added), bookmark);
    }
    const struct call call = {
        .method = CALL_SCAN, .table = s->table->number, .number = s->piece_bytes};
    s->piece_bytes = piece_next_bytes(s->piece_bytes);
    if (connection_call(s->table->connection, call, &added, &s->piece, &s->failure) < 0)
        s->piece.number = 0;
}

static int start(struct remote_scan *s, struct varve_table *table, struct varve_query query,
                 vv_error *err) {
    if (remote_table_pin(table, &query.as_of, &s->pin, err) < 0 ||
        (query.kind == VARVE_SCAN_CHANGES && remote_pin((struct varve *)s->table->connection, table,
                                                        query.since, &s->since_pin, err) < 0))
        return vv_error_code(err);
    piece_put_query(&s->query, query);
    if (buf_check(&s->query, err) < 0) return vv_error_code(err);
    fetch(s, NULL);
    /* As in the store itself, damage is for varve_scan_next to report. */
    const bool is_refused =
        s->failure.code && s->failure.code != -EBADMSG && !cursor_more(&s->piece.given.in);
    return is_refused ? vv_fail_as(err, &s->failure) : 0;
}

int remote_scan_open(struct varve_table *table, const struct varve_query *query,
                     struct varve_scan **out, vv_error *err) {
    struct remote_scan *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct remote_scan){.backend = &remote_backend,
                              .table = remote_table_of(table),
                              .piece_bytes = PIECE_FIRST_BYTES};
    if (start(s, table, *query, err) < 0) {
        remote_scan_close((struct varve_scan *)s);
        return vv_error_code(err);
    }
    *out = (struct varve_scan *)s;
    return 0;
}

int remote_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    struct remote_scan *const s = (struct remote_scan *)scan;
    struct coder *const given = &s->piece.given;
    while (cursor_more(&given->in)) {
        struct varve_cell next = {0};
        code_cell(given, &next);
        if (given->in.bad) {
            vv_error_set(&s->failure, -EPROTO, "the daemon sent a malformed cell");
        } else if (s->piece.number != 0 && cursor_done(&given->in)) {
            fetch(s, &next);
        } else {
            *cell = next;
            return 1;
        }
    }
    return s->failure.code ? vv_fail_as(err, &s->failure) : 0;
}

void remote_scan_close(struct varve_scan *scan) {
    struct remote_scan *const s = (struct remote_scan *)scan;
    varve_unpin(s->pin);
    varve_unpin(s->since_pin);
    buf_free(&s->query);
    buf_free(&s->piece.bytes);
    free(s);
}

int remote_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset, uint32_t len,
                     void *out, vv_error *err) {
    struct buf added = {0};
    code_blob_range(WRITER(&added), &(struct blob_range){*blob, offset, len});
    struct reply reply = {0};
    const int status = connection_call(connection_of(db), (struct call){.method = CALL_BLOB_READ},
                                       &added, &reply, err);
    if (status == 0) (void)slice_copy_to(&(uint8_t *){out}, cursor_take(&reply.given.in, len));
    return reply_end(&reply, status, err);
}
