/* Admits the calls that come to a node, serves its reads and passes on the rest. No answer leaves
 * until what it shows is durable. */
#include "base/thread.h"
#include "cluster/regionserver/hybrid_timestamp.h"
#include "cluster/regionserver/node_state.h"

#define REFRESH_INTERVAL_NS (10 * VV_NS_PER_MS)

static void send_answer(struct exchange *x, int status) {
    vv_error ignored;
    x->is_over = listener_answer(x->channel, shared_clock(regions_of(x->node)), x->answer, status,
                                 &x->err, &ignored) < 0;
    wire__answer__init(&x->answer);
}

void exchange_answer(struct exchange *x, int status) {
    vv_error ignored;
    if (!x->is_over && node_make_durable(x->node, &ignored) < 0) x->is_over = true;
    if (!x->is_over) send_answer(x, status);
}

Wire__Call *exchange_await(struct exchange *x, uint32_t timeout_ms) {
    int64_t deadline_ns = thread_now_ns() + timeout_ms * VV_NS_PER_MS;
    Wire__Call *next = NULL;
    vv_error ignored;
    if (x->is_over ||
        channel_receive_call(x->channel, patience_until(&deadline_ns), &next, &ignored) < 0)
        x->is_over = true;
    return next;
}

void exchange_add_node_status(struct exchange *x) {
    struct varve_status status = {0};
    region_set_measure_memory(regions_of(x->node), &status);
    x->node_status =
        *WIRE_NEW(node_status, .last_commit = region_set_last_commit(regions_of(x->node)),
                  .log_bytes = status.log_bytes, .memstore_bytes = status.memstore_bytes);
    x->answer.node_status = &x->node_status;
}

/* ---- Reads ---- */

/* A batch that is only prepared here may have been committed and seen on another node, so a read of
 * the present must wait for its decision. A read of a given time waits by itself, if it has to. */
static void await_prepared_batch(struct exchange *x) {
    (void)shared_barrier(regions_of(x->node));
}

static int find_table(struct exchange *x, struct varve_table **out) {
    return shared_store_find_table(&x->node->shared, x->call->table, out, &x->err);
}

static int serve_ping(struct exchange *x) {
    await_prepared_batch(x);
    exchange_add_node_status(x);
    return 0;
}

static int serve_ping_range(struct exchange *x) {
    const Wire__RowRange *const range = x->call->ping_range;
    struct varve_table *table = NULL;
    await_prepared_batch(x);
    if (find_table(x, &table) < 0) return vv_error_code(&x->err);
    return shared_check_range(table, wire_slice(range->from_row), wire_slice(range->end_row),
                              &x->err);
}

static int serve_cells(struct exchange *x) {
    const bool is_get = x->call->kind_case == WIRE__CALL__KIND_GET;
    struct varve_table *table = NULL;
    if (find_table(x, &table) < 0) return vv_error_code(&x->err);
    /* A table without history is read in the present, whatever the time. */
    if ((is_get && x->call->get->as_of == VARVE_PRESENT) || varve_table_schema(table)->no_history)
        await_prepared_batch(x);
    const int status = is_get ? cell_block_answer_get(table, x->call->get, &x->page.cells, &x->err)
                              : page_answer(table, x->call->scan, &x->page, &x->err);
    x->answer.cells = wire_bytes(buf_slice(&x->page.cells));
    if (x->page.has_bookmark) x->answer.bookmark = &x->page.bookmark;
    return status;
}

/* ---- Dispatching ---- */

static int dispatch(struct exchange *x) {
    switch (x->call->kind_case) {
    case WIRE__CALL__KIND_PING:
        return serve_ping(x);
    case WIRE__CALL__KIND_PING_RANGE:
        return serve_ping_range(x);
    case WIRE__CALL__KIND_GET:
    case WIRE__CALL__KIND_SCAN:
        return serve_cells(x);
    case WIRE__CALL__KIND_COMMIT:
        return serve_commit(x);
    case WIRE__CALL__KIND_REPLACE:
        return serve_replace(x);
    case WIRE__CALL__KIND_RESOLVE:
        return serve_resolve(x);
    case WIRE__CALL__KIND_PREPARE:
        return serve_prepare(x);
    case WIRE__CALL__KIND_PAUSE:
        return serve_pause(x);
    default:
        return serve_maintenance(x);
    }
}

/* A node need not be told that it has been given a region: it looks when it is asked for one. The
 * rules are read too, since the regions of a clone's ancestors wait for those. */
static void look_for_new_regions(struct node *n) {
    vv_error ignored; /* The client asks again. */
    if (thread_now_ns() - n->refreshed_ns < REFRESH_INTERVAL_NS) return;
    (void)shared_refresh(regions_of(n), REFRESH_ALL, &ignored);
    n->refreshed_ns = thread_now_ns();
}

static int admit(struct exchange *x) {
    struct node *const n = x->node;
    if (x->call->node != n->writer.node)
        return vv_fail(&x->err, -EREMOTE, "another node listens at %s now", n->endpoint.text);
    if (node_check(n, &x->err) < 0 || lease_check(n->lease, &x->err) < 0)
        return x->err.code = -EAGAIN;
    return hybrid_timestamp_observe(shared_clock(regions_of(n)), x->call->timestamp, &x->err);
}

int exchange_handle(void *node, struct channel *channel, const Wire__Call *call, vv_error *err) {
    struct exchange x = {.node = node, .channel = channel, .call = call};
    wire__answer__init(&x.answer);
    int status = admit(&x);
    if (status < 0) {
        send_answer(&x, status);
    } else {
        status = dispatch(&x);
        if (status == -EREMOTE) look_for_new_regions(node);
        exchange_answer(&x, status);
    }
    page_free(&x.page);
    buf_free(&x.pinned_blobs);
    VEC_FREE(&x.open_packs);
    return x.is_over ? vv_fail(err, -ECONNABORTED, "the call went unanswered") : 0;
}
