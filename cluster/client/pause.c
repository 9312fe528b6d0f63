#include "cluster/client/pause.h"

#include "base/thread.h"
#include "cluster/metastore/catalog_lock.h"

enum {
    PAUSE_TIMEOUT_MS = 2000,
    /* Soon after this, others who wait for the catalog lock revoke it. */
    MAX_PAUSE_TIMEOUT_MS = 4500,
};

struct pausing {
    struct client *client;
    const struct pause *pause;
    uint32_t timeout_ms;
    node_list nodes;
    VEC(struct peer_rpc) paused;
};

static int64_t deadline_of(const struct pausing *p) {
    return thread_now_ns() + p->timeout_ms * VV_NS_PER_MS;
}

static int pause_one(struct pausing *p, uint64_t node, vv_error *err) {
    Wire__Pause *const pause = WIRE_NEW(pause, .fencing_token = fencing_token(),
                                        .timeout_ms = p->timeout_ms, .sweep = p->pause->sweep);
    struct peer_rpc t = {p->client->peers, node, .deadline_ns = deadline_of(p)};
    if (client_try(&t, WIRE_CALL(PAUSE, .pause = pause), CALL_IDEMPOTENT, err) < 0) {
        peer_rpc_abort(&t);
        return vv_error_code(err);
    }
    p->paused.at[p->paused.len++] = t;
    (void)client_take_last_commit(p->client, t.answer, err);
    return p->pause->visit_answer ? p->pause->visit_answer(p->pause->context, t.answer, err) : 0;
}

static int tell_all(struct pausing *p, Wire__Call *call, vv_error *err) {
    int status = 0;
    vv_error cause;
    for (struct peer_rpc *t = p->paused.at; t && t < p->paused.at + p->paused.len; t++) {
        t->deadline_ns = deadline_of(p);
        if (!t->connection || peer_rpc_send(t, call, &cause) < 0)
            status = vv_fail(err, -EAGAIN, "a node went away during a pause");
    }
    for (struct peer_rpc *t = p->paused.at; t && t < p->paused.at + p->paused.len; t++)
        if (t->is_awaited && peer_rpc_receive(t, &cause) < 0) status = vv_fail_as(err, &cause);
    return status == -ECONNABORTED ? (err->code = -EAGAIN) : status;
}

static int pause_and_work(struct pausing *p, vv_error *err) {
    struct client *const c = p->client;
    int64_t lower_bound = 0;
    if (membership_list(c->cluster->pool, &p->nodes, err) < 0) return vv_error_code(err);
    if (!VEC_RESERVE(&p->paused, p->nodes.len)) return vv_fail_memory(err);
    for (size_t i = 0; i < p->nodes.len; i++)
        if (role_has_regions(p->nodes.at[i].role) && pause_one(p, p->nodes.at[i].id, err) < 0)
            return vv_error_code(err);
    if ((p->pause->flushes && tell_all(p, WIRE_EMPTY_CALL(FLUSH), err) < 0) ||
        membership_get_lower_bound(c->cluster->pool, &lower_bound, err) < 0 ||
        shared_refresh(mirror_of(c), REFRESH_ALL, err) < 0)
        return vv_error_code(err);
    clock_raise(shared_clock(mirror_of(c)), lower_bound);
    return p->pause->work(p->pause->context, err);
}

static int try_pausing(struct pausing *p, vv_error *err) {
    struct client *const c = p->client;
    /* The ping waits out the recovery of any dead node, which would otherwise hold up those that
     * are already paused. */
    if (client_ask_all(c, WIRE_EMPTY_CALL(PING), CALL_IDEMPOTENT, NULL, NULL, err) < 0 ||
        catalog_lock_take(&c->writer, err) < 0)
        return vv_error_code(err);
    int status = pause_and_work(p, err);
    vv_error cause;
    const int released = catalog_lock_release(&c->writer, &cause);
    if (status == 0 && released < 0 && p->pause->only_reads) status = vv_fail_as(err, &cause);
    /* If it is unknown whether the lock was released, the work's outcome may be unknown too. Then
     * the connections are closed without a resume, and each node revokes the lock for itself. */
    const bool has_resumed =
        (released == 0 || released == -EAGAIN) && tell_all(p, WIRE_EMPTY_CALL(RESUME), &cause) == 0;
    for (; p->paused.len > 0; p->paused.len--)
        (has_resumed ? peer_rpc_finish : peer_rpc_abort)(&p->paused.at[p->paused.len - 1]);
    return status;
}

int pause_run(struct client *c, const struct pause *pause, vv_error *err) {
    struct pausing p = {.client = c, .pause = pause};
    struct retry retry = retry_begin(c);
    int status = 0;
    do {
        p.timeout_ms = VV_MIN(PAUSE_TIMEOUT_MS * (1 + retry.tries), MAX_PAUSE_TIMEOUT_MS);
        status = try_pausing(&p, err);
    } while (retry_again(&retry, &status, err));
    VEC_FREE(&p.nodes);
    VEC_FREE(&p.paused);
    return status;
}
