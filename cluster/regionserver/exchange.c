/* Takes a node's calls, and answers only with what will last. */
#include "base/thread.h"
#include "cluster/regionserver/hybrid_timestamp.h"
#include "cluster/regionserver/state.h"

#define SEND_NS VV_NS_PER_MINUTE
#define REFRESH_REST_NS (10 * VV_NS_PER_MS)

static void send_answer(struct exchange *x, int status) {
    Cluster__HybridTimestamp stamp = stamp_of(shared_clock(regions_of(x->node)));
    x->answer.stamp = &stamp;
    x->answer.status = status;
    x->answer.message = wire_string(status < 0 ? x->err.msg : "");
    x->answer.packed = wire_bytes(buf_slice(&x->packed));
    x->answer.ids = x->ids.at;
    x->answer.n_ids = x->ids.len;
    int64_t deadline_ns = thread_now_ns() + SEND_NS;
    vv_error ignored;
    x->is_over =
        channel_send(x->channel, &x->answer.base, patience_until(&deadline_ns), &ignored) < 0;
    cluster__answer__init(&x->answer);
    buf_clear(&x->packed);
}

void exchange_answer(struct exchange *x, int status) {
    vv_error cause;
    if (x->packed.failed) {
        buf_clear(&x->packed);
        status = vv_fail_memory(&x->err);
    }
    if (!x->is_over && node_vouch(x->node, &cause) < 0) x->is_over = true;
    if (!x->is_over) send_answer(x, status);
}

Cluster__Call *exchange_await(struct exchange *x, uint32_t patience_ms) {
    int64_t deadline_ns = thread_now_ns() + patience_ms * VV_NS_PER_MS;
    Cluster__Call *next = NULL;
    vv_error ignored;
    if (x->is_over ||
        channel_receive_call(x->channel, patience_until(&deadline_ns), &next, &ignored) < 0)
        x->is_over = true;
    return next;
}

void exchange_describe(struct exchange *x) {
    struct varve_status status = {0};
    region_set_measure_memory(regions_of(x->node), &status);
    x->answer.time = region_set_last_commit(regions_of(x->node));
    x->answer.log_bytes = status.log_bytes;
    x->answer.memstore_bytes = status.memstore_bytes;
}

static int dispatch(struct exchange *x) {
    switch (x->call->method) {
    case CLUSTER__METHOD__HELLO:
    case CLUSTER__METHOD__REACH:
    case CLUSTER__METHOD__GET:
    case CLUSTER__METHOD__SCAN:
        return exchange_read(x);
    case CLUSTER__METHOD__COMMIT:
    case CLUSTER__METHOD__UPDATE:
    case CLUSTER__METHOD__SETTLE:
    case CLUSTER__METHOD__PREPARE:
        return exchange_write(x);
    case CLUSTER__METHOD__PAUSE:
        return exchange_pause(x);
    default:
        return exchange_maintenance(x);
    }
}

/* Nobody tells a node of a region that it is given; the first to ask for one does. */
static void look_for_new_regions(struct node *m) {
    vv_error ignored; /* The client asks again. */
    if (thread_now_ns() - m->refreshed_ns < REFRESH_REST_NS) return;
    (void)shared_refresh(regions_of(m), REFRESH_REGIONS, &ignored);
    m->refreshed_ns = thread_now_ns();
}

static int admit(struct exchange *x) {
    struct node *const m = x->node;
    if (x->call->node != m->writer.node)
        return vv_fail(&x->err, -EREMOTE, "another member listens at %s now", m->endpoint.text);
    if (node_check(m, &x->err) < 0 || lease_check(m->lease, &x->err) < 0)
        return x->err.code = -EAGAIN;
    return hybrid_timestamp_observe(shared_clock(regions_of(m)), x->call->stamp, &x->err);
}

int exchange_handle(void *node, struct channel *channel, const Cluster__Call *call, vv_error *err) {
    struct exchange x = {.node = node, .channel = channel, .call = call};
    cluster__answer__init(&x.answer);
    int status = admit(&x);
    if (status < 0) {
        send_answer(&x, status);
    } else {
        status = dispatch(&x);
        if (status == -EREMOTE) look_for_new_regions(node);
        exchange_answer(&x, status);
    }
    buf_free(&x.packed);
    VEC_FREE(&x.ids);
    return x.is_over ? vv_fail(err, -ECONNABORTED, "the call went unanswered") : 0;
}
