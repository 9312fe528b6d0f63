/* Reads through a mount. One that takes several calls is made as of one pinned time. */
#include "rpc/client/connection.h"
#include "rpc/scan_pages.h"
#include "table/get_and_scan.h"

/* ---- Pins ---- */

struct remote_pin {
    const struct backend *backend;
    struct connection *connection;
    uint32_t id;
    const struct varve_table *table;
    int64_t time;
    unsigned holders; /* These two are guarded by the connection's tables_mu. */
    struct remote_pin *next;
};

/* `now` may be NULL. */
static int ask_for_pin(struct connection *c, const struct varve_table *table, Wire__Call *call,
                       int64_t *now, struct varve_pin **out, vv_error *err) {
    struct remote_pin *const pin = malloc(sizeof *pin);
    if (!pin) return vv_fail_memory(err);
    Wire__Answer *answer = NULL;
    const int status = connection_call(c, table, call, &answer, err);
    if (status == 0) {
        *pin = (struct remote_pin){&remote_backend, c, answer->pin_id, .holders = 1};
        *out = (struct varve_pin *)pin;
        if (now) *now = answer->time;
    } else {
        free(pin);
    }
    wire_answer_free(answer);
    return status;
}

int remote_pin(struct varve *db, const struct varve_table *table, int64_t time,
               struct varve_pin **out, vv_error *err) {
    struct connection *const c = connection_of(db);
    const int status = ask_for_pin(c, table, WIRE_CALL(PIN, .pin = time), NULL, out, err);
    struct remote_pin *const pin = status == 0 ? (struct remote_pin *)*out : NULL;
    if (!pin) return status;
    pin->table = table;
    pin->time = time;
    pthread_mutex_lock(&c->tables_mu);
    pin->next = c->pins;
    c->pins = pin;
    pthread_mutex_unlock(&c->tables_mu);
    return 0;
}

/* A read at a time that is pinned already holds that same pin, which saves it two calls. */
static int share_pin(struct connection *c, const struct varve_table *table, int64_t time,
                     struct varve_pin **out, vv_error *err) {
    pthread_mutex_lock(&c->tables_mu);
    struct remote_pin *pin = c->pins;
    while (pin && (pin->table != table || pin->time != time)) pin = pin->next;
    if (pin) pin->holders++;
    pthread_mutex_unlock(&c->tables_mu);
    if (!pin) return remote_pin((struct varve *)c, table, time, out, err);
    *out = (struct varve_pin *)pin;
    return 0;
}

void remote_unpin(struct varve_pin *pin) {
    struct remote_pin *const p = (struct remote_pin *)pin;
    struct connection *const c = p->connection;
    pthread_mutex_lock(&c->tables_mu);
    const bool is_last = --p->holders == 0;
    struct remote_pin **link = &c->pins;
    while (*link && *link != p) link = &(*link)->next;
    if (is_last && *link) *link = p->next;
    pthread_mutex_unlock(&c->tables_mu);
    if (!is_last) return;
    vv_error ignored; /* A session's pins end with it. */
    (void)connection_call(c, NULL, WIRE_CALL(UNPIN, .unpin = p->id), NULL, &ignored);
    free(pin);
}

/* VARVE_PRESENT becomes an instant. */
static int pin_for_reading(const struct varve_table *table, int64_t *as_of, struct varve_pin **out,
                           vv_error *err) {
    struct connection *const c = remote_table_of(table)->connection;
    const bool is_present = *as_of == VARVE_PRESENT;
    /* A table without history shows the present at any time, even a removed one. */
    if (is_present || varve_table_schema(table)->no_history)
        return ask_for_pin(c, table, WIRE_EMPTY_CALL(PIN_NOW), is_present ? as_of : NULL, out, err);
    return share_pin(c, table, *as_of, out, err);
}

/* ---- Gets ---- */

static int get_some(struct varve_table *table, const struct varve_column *columns, size_t count,
                    int64_t as_of, struct varve_cell **out, vv_error *err) {
    const size_t asked = VV_MIN(count, GET_MAX_COLUMNS);
    Wire__Get *const get = WIRE_NEW(get, .columns = wire_from_columns(columns, asked),
                                    .n_columns = asked, .as_of = as_of);
    if (!get->columns) return vv_fail_memory(err);
    Wire__Answer *answer = NULL;
    int status = remote_table_call(table, WIRE_CALL(GET, .get = get), &answer, err);
    if (status >= 0) status = cell_block_read_get(wire_slice(answer->cells), asked, out, err);
    wire_answer_free(answer);
    free(get->columns);
    return status;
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
    int status = pin_for_reading(table, &as_of, &pin, err);
    if (status == 0) status = cells_get_all(get_some, table, columns, count, as_of, out, err);
    varve_unpin(pin);
    return status;
}

int remote_blob_read(struct varve *db, const struct varve_blob *blob, uint32_t offset, uint32_t len,
                     void *out, vv_error *err) {
    Wire__BlobRead *const range = WIRE_NEW(blob_read, .pack = blob->pack, .record = blob->record,
                                           .size = blob->size, .offset = offset, .len = len);
    Wire__Answer *answer = NULL;
    int status = connection_call(connection_of(db), NULL, WIRE_CALL(BLOB_READ, .blob_read = range),
                                 &answer, err);
    if (status == 0 && answer->blob_bytes.len != len) status = connection_fail_malformed(err);
    if (status == 0 && len > 0) memcpy(out, answer->blob_bytes.data, len);
    wire_answer_free(answer);
    return status;
}

/* ---- Scans ---- */

struct remote_scan {
    const struct backend *backend;
    const struct varve_table *table;
    struct varve_pin *pin;
    struct varve_pin *since_pin;
    struct page_reader pages;
};

static void fetch_page(struct remote_scan *s) {
    Wire__Scan *const scan =
        WIRE_NEW(scan, .query = s->pages.query, .bookmark = page_reader_bookmark(&s->pages),
                 .page_bytes = s->pages.page_bytes);
    Wire__Answer *answer = NULL;
    vv_error failure;
    const int status =
        remote_table_call(s->table, WIRE_CALL(SCAN, .scan = scan), &answer, &failure);
    page_reader_accept(&s->pages, answer, status < 0 ? &failure : NULL);
}

static int start_scan(struct remote_scan *s, struct varve_query query, vv_error *err) {
    struct varve *const db = (struct varve *)remote_table_of(s->table)->connection;
    if (pin_for_reading(s->table, &query.as_of, &s->pin, err) < 0 ||
        (query.kind == VARVE_SCAN_CHANGES &&
         remote_pin(db, s->table, query.since, &s->since_pin, err) < 0) ||
        page_reader_start(&s->pages, &query, err) < 0)
        return vv_error_code(err);
    fetch_page(s);
    return page_reader_check_opened(&s->pages, err);
}

int remote_scan_open(struct varve_table *table, const struct varve_query *query,
                     struct varve_scan **out, vv_error *err) {
    struct remote_scan *const s = malloc(sizeof *s);
    if (!s) return vv_fail_memory(err);
    *s = (struct remote_scan){.backend = &remote_backend, .table = table};
    if (start_scan(s, *query, err) < 0) {
        remote_scan_close((struct varve_scan *)s);
        return vv_error_code(err);
    }
    *out = (struct varve_scan *)s;
    return 0;
}

int remote_scan_next(struct varve_scan *scan, struct varve_cell *cell, vv_error *err) {
    struct remote_scan *const s = (struct remote_scan *)scan;
    int status = 0;
    while ((status = page_reader_next(&s->pages, cell, err)) == 0 &&
           page_reader_bookmark(&s->pages))
        fetch_page(s);
    return status;
}

void remote_scan_close(struct varve_scan *scan) {
    struct remote_scan *const s = (struct remote_scan *)scan;
    varve_unpin(s->pin);
    varve_unpin(s->since_pin);
    page_reader_free(&s->pages);
    free(s);
}
