#include "cluster/regionserver/two_phase.h"

#include "base/thread.h"

enum {
    /* What a participant allows the coordinator, beyond the time for preparing. */
    DECIDING_MS = 1000
};

static int prepare_here(struct node *n, struct decision_id id, vv_slice dedup_record,
                        vv_slice batch, int64_t *time, vv_error *err) {
    struct buf note = {0};
    /* Even a part that has only conditions is logged, since its rows must not change until the
     * batch is decided. */
    decision_put_note(&note, id, dedup_record);
    int status = buf_check(&note, err);
    if (status == 0)
        status = shared_prepare_locked(regions_of(n), buf_slice(&note), batch, time, err);
    buf_free(&note);
    return status;
}

/* ---- Leading ---- */

static int prepare_other(struct coordinator *l, struct exchange *x, size_t part,
                         int64_t deadline_ns, int64_t *time, vv_error *err) {
    const Wire__Commit *const asked = x->call->commit;
    if (asked->parts[part]->node <=
        (part > 1 ? asked->parts[part - 1]->node : x->node->writer.node))
        return vv_fail(err, -EPROTO, "the batch's parts are out of order");
    struct peer_rpc t = {x->node->peers, asked->parts[part]->node, .deadline_ns = deadline_ns};
    Wire__Prepare *const prepare =
        WIRE_NEW(prepare, .coordinator = x->node->writer.node, .serial = l->id.serial,
                 .part = asked->parts[part], .timeout_ms = asked->timeout_ms,
                 .may_write_system_tables = asked->may_write_system_tables);
    const int status = peer_rpc_call(&t, WIRE_CALL(PREPARE, .prepare = prepare), err);
    if (status < 0) {
        peer_rpc_finish(&t);
        return status == -ECONNABORTED || status == -EHOSTUNREACH ? (err->code = -EAGAIN) : status;
    }
    *time = VV_MAX(*time, t.answer->commit_time);
    l->others.at[l->others.len++] = t;
    return 0;
}

/* A participant that does not get this reads the decision from the metastore. */
static void announce(struct coordinator *l, int64_t time, uint32_t timeout_ms) {
    for (size_t i = 0; i < l->others.len; i++) {
        l->others.at[i].deadline_ns = thread_now_ns() + timeout_ms * VV_NS_PER_MS;
        vv_error ignored;
        (void)peer_rpc_send(&l->others.at[i], WIRE_CALL(DECIDE, .decide = time), &ignored);
    }
}

int two_phase_coordinate(struct coordinator *l, struct exchange *x, struct commit_hook *hook,
                         vv_slice batch, vv_error *err) {
    struct node *const n = x->node;
    const Wire__Commit *const commit = x->call->commit;
    l->id = (struct decision_id){n->writer.node, ++n->batches_coordinated};
    if (!VEC_RESERVE(&l->others, commit->n_parts)) return vv_fail_memory(err);
    int64_t time = 0;
    int status = prepare_here(n, l->id, hook->note, batch, &time, err);
    const int64_t deadline_ns = thread_now_ns() + commit->timeout_ms * VV_NS_PER_MS;
    for (size_t part = 1; status == 0 && part < commit->n_parts; part++)
        status = prepare_other(l, x, part, deadline_ns, &time, err);
    if (status == 0) {
        status = decision_commit(&n->writer, l->id, time, err);
        /* The decision may have been stored, yet any later record in this log would imply an abort.
         * So the node must stop. */
        if (status < 0 && !env_changed_nothing(status)) return region_set_stop(regions_of(n), err);
    }
    hook->time = status == 0 ? time : 0;
    announce(l, hook->time, commit->timeout_ms);
    return status;
}

void two_phase_finish(struct coordinator *l, struct node *n, bool has_committed) {
    vv_error ignored; /* The master removes a decision that is left behind. */
    bool is_known_to_all =
        has_committed && l->others.len > 0 && region_set_sync(regions_of(n), &ignored) == 0;
    for (size_t i = 0; i < l->others.len; i++) {
        struct peer_rpc *const t = &l->others.at[i];
        if (t->is_awaited) {
            is_known_to_all &= peer_rpc_receive(t, &ignored) == 0;
            peer_rpc_finish(t);
        } else {
            is_known_to_all = false;
            peer_rpc_abort(t);
        }
    }
    if (is_known_to_all) (void)decision_remove(&n->writer, l->id, &ignored);
    VEC_FREE(&l->others);
}

/* ---- Following ---- */

static int await_decision(struct exchange *x, struct decision_id id, int64_t *time, vv_error *err) {
    Wire__Call *const next = exchange_await(x, x->call->prepare->timeout_ms + DECIDING_MS);
    const bool has_decision = next && next->kind_case == WIRE__CALL__KIND_DECIDE;
    if (has_decision) *time = next->decide;
    if (next) wire__call__free_unpacked(next, NULL);
    if (has_decision) return 0;
    x->is_over = true;
    if (decision_force(&x->node->writer, id, time, err) == 0) return 0;
    return region_set_stop(regions_of(x->node), err);
}

static int seal_part(struct commit_hook *hook, vv_slice batch, vv_error *err) {
    struct exchange *const x = VV_CONTAINER(hook, struct participant, commit_hook)->exchange;
    const struct decision_id id = {x->call->prepare->coordinator, x->call->prepare->serial};
    int64_t earliest = 0;
    if (prepare_here(x->node, id, SLICE_EMPTY, batch, &earliest, err) < 0)
        return vv_error_code(err);
    x->answer.commit_time = earliest;
    exchange_answer(x, 0);
    if (await_decision(x, id, &hook->time, err) < 0) return vv_error_code(err);
    if (hook->time == 0) return vv_fail(err, -EAGAIN, "the batch was aborted");
    if (hook->time >= earliest && hook->time <= CLOCK_LATEST) return 0;
    vv_error_set(err, -EPROTO, "a batch was decided for a time that it cannot have");
    return region_set_stop(regions_of(x->node), err);
}

static void ignore_logging(struct commit_hook *hook, int64_t time) {
    (void)hook, (void)time;
}

struct participant two_phase_participate(struct exchange *x) {
    return (struct participant){{.seal = seal_part, .logged = ignore_logging}, x};
}
