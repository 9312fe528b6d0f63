#include "cluster/client/read_time.h"

#include "cluster/client/node_calls.h"

enum {
    MAX_TRIES = 3 /* Bounded, since it may be the query's `since` that has been removed. */
};

/* For rows that span several nodes. Reading the owners' records first also raises the clock past
 * the commits of the regions' earlier owners. */
static int ping_each_owner(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                           struct owned_rows *span, vv_error *err) {
    object_ids pinged = {0};
    struct buf from = {0};
    buf_set(&from, from_row);
    int status = shared_refresh(mirror_of(t->client), REFRESH_REGIONS, err);
    for (bool is_last = false; status == 0 && !is_last;) {
        if ((status = buf_check(&from, err)) < 0 ||
            (status = shared_find_span(t->mirrored, buf_slice(&from), end_row, false, span, err)) <
                0)
            break;
        if (!object_ids_have(&pinged, span->owner)) {
            status = client_try_node(t->client, span->owner, WIRE_EMPTY_CALL(PING), CALL_IDEMPOTENT,
                                     err);
            if (status == 0 && !VEC_PUSH(&pinged, span->owner)) status = vv_fail_memory(err);
            VEC_SORT(&pinged, object_compare_ids);
        }
        is_last = slice_equal(buf_slice(&span->end_row), end_row);
        buf_set(&from, buf_slice(&span->end_row));
    }
    buf_free(&from);
    VEC_FREE(&pinged);
    return status;
}

/* The owners' answers bring this client's clock past their commits. */
static int try_pinging(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                       struct owned_rows *span, vv_error *err) {
    if (client_check_not_destroyed(t, err) < 0 ||
        shared_find_span(t->mirrored, from_row, end_row, false, span, err) < 0)
        return vv_error_code(err);
    if (!slice_equal(buf_slice(&span->end_row), end_row))
        return ping_each_owner(t, from_row, end_row, span, err);
    Wire__RowRange *const range =
        WIRE_NEW(row_range, .from_row = wire_bytes(from_row), .end_row = wire_bytes(end_row));
    return client_try_node(t->client, span->owner,
                           WIRE_CALL(PING_RANGE, .ping_range = range, .table = t->id),
                           CALL_IDEMPOTENT, err);
}

static int find_present(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                        int64_t *now, vv_error *err) {
    struct retry retry = retry_begin(t->client);
    struct owned_rows span = {0};
    int status = 0;
    do {
        status = try_pinging(t, from_row, end_row, &span, err);
    } while (retry_again(&retry, &status, err));
    owned_rows_free(&span);
    *now = client_now(t->client);
    return status;
}

int read_time_pin(const struct cluster_table *t, vv_slice from_row, vv_slice end_row,
                  int64_t *as_of, struct varve_pin **out, vv_error *err) {
    struct posted_pins *const pins = &t->client->pins;
    if (*as_of != VARVE_PRESENT) {
        if (client_check_not_future(t->client, *as_of, err) < 0) return vv_error_code(err);
        return pins_add(pins, t->mirrored, *as_of, PIN_SOON, out, err);
    }
    int status = -ERANGE;
    /* Under a short policy, retention may remove the time before it has been pinned. */
    while (status == -ERANGE && (status = find_present(t, from_row, end_row, as_of, err)) == 0)
        status = pins_add(pins, t->mirrored, *as_of, PIN_SOON, out, err);
    return status;
}

bool read_time_should_retry(int64_t as_of, int status, unsigned *tries) {
    return as_of == VARVE_PRESENT && status == -ERANGE && ++*tries < MAX_TRIES;
}

int read_time_note_outcome(struct client *c, int status) {
    vv_error ignored;
    if (status == -ERANGE) (void)client_refresh_rules(c, true, &ignored);
    return status;
}
