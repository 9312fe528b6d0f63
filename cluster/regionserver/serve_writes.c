/* A node's answers to batches and atomic changes, each of which takes effect at most once. */
#include "cluster/regionserver/two_phase.h"
#include "table/batch.h"

/* A client's attempt, as the commit's commit hook. */
struct attempt {
    struct commit_hook commit_hook;
    struct exchange *exchange;
    struct dedup_record dedup_record;
    struct dedup_record_note note;
    struct leading leading; /* If other nodes have parts. */
};

static struct attempt *attempt_of(struct commit_hook *w) {
    return VV_CONTAINER(w, struct attempt, commit_hook);
}

static int seal_attempt(struct commit_hook *w, vv_slice batch, vv_error *err) {
    struct attempt *const a = attempt_of(w);
    struct dedup_records *const dedup_records = &a->exchange->node->dedup_records;
    if (dedup_records_find(dedup_records, a->dedup_record.client_id).serial >=
        a->dedup_record.serial)
        return vv_fail(err, -EALREADY, "the client has given this attempt up");
    if (dedup_records_reserve(dedup_records, err) < 0) return vv_error_code(err);
    a->dedup_record.sum = w->sum;
    const bool is_shared = a->exchange->call->n_parts > 1;
    if (batch.len > 0 || is_shared) w->note = dedup_record_encode(&a->dedup_record, &a->note);
    return is_shared ? two_phase_lead(&a->leading, a->exchange, w, batch, err) : 0;
}

static void issue_dedup_record(struct commit_hook *w, int64_t time) {
    struct attempt *const a = attempt_of(w);
    a->dedup_record.time = time;
    dedup_records_add(&a->exchange->node->dedup_records, a->dedup_record);
}

static struct attempt attempt_for(struct exchange *x) {
    return (struct attempt){.commit_hook = {.seal = seal_attempt, .logged = issue_dedup_record},
                            .exchange = x,
                            .dedup_record = {.client_id = x->call->request_id->client_id,
                                             .serial = x->call->request_id->serial}};
}

static int fill(struct exchange *x, struct varve_batch *batch, const Cluster__Part *part) {
    struct coder given = {.in = cursor_over(slice_of_field(part->operations))};
    for (size_t conditions = 0; cursor_more(&given.in);) {
        struct operation op = {0};
        struct varve_table *table = NULL;
        uint32_t id = 0;
        code_operation(&given, &id, &op);
        if (shared_store_find_table(&x->node->shared, id, &table, &x->err) < 0)
            return vv_error_code(&x->err);
        if (operation_is_condition(&op) && conditions < part->n_conditions)
            batch_number_next_condition(batch, part->conditions[conditions++]);
        if (given.in.bad) return vv_fail(&x->err, -EPROTO, "the batch has a malformed operation");
        embedded_batch_add(batch, table, &op);
    }
    return 0;
}

static int commit_part(struct exchange *x, struct commit_hook *commit_hook) {
    if (x->call->n_parts == 0) return vv_fail(&x->err, -EPROTO, "the batch has no operations");
    const enum batch_reach reach = x->call->is_own ? BATCH_ANY_TABLE : BATCH_USERS_TABLES;
    struct varve_batch *batch = NULL;
    int status = batch_new_reaching(x->node->shared.db, reach, &batch, &x->err);
    if (status == 0) status = fill(x, batch, x->call->parts[0]);
    if (status == 0) status = batch_commit_with_hook(batch, commit_hook, &x->err);
    varve_batch_free(batch);
    return status;
}

static int commit(struct exchange *x) {
    struct attempt a = attempt_for(x);
    const int status = commit_part(x, &a.commit_hook);
    two_phase_finish(&a.leading, x->node, status == 0);
    x->answer.time = a.dedup_record.time;
    return status;
}

static int prepare(struct exchange *x) {
    struct following f = two_phase_follow(x);
    return commit_part(x, &f.commit_hook);
}

static int update(struct exchange *x) {
    static const enum replace_kind kinds[] = {[CALL_SET] = REPLACE_SET,
                                              [CALL_INCREMENT] = REPLACE_INCREMENT,
                                              [CALL_APPEND] = REPLACE_APPEND,
                                              [CALL_COMPARE_AND_SET] = REPLACE_IF_EQUAL};
    struct coder given = {.in = cursor_over(slice_of_field(x->call->packed))};
    struct call call = {0};
    vv_slice expected = SLICE_EMPTY;
    code_call(&given, &call);
    const bool expects_value = cursor_more(&given.in);
    if (expects_value) code_slice(&given, &expected);
    if (given.in.bad || call.method < CALL_SET || call.method > CALL_COMPARE_AND_SET ||
        x->call->n_parts > 0)
        return fail_malformed_call(&x->err);
    struct varve_table *table = NULL;
    if (shared_store_find_table(&x->node->shared, call.table, &table, &x->err) < 0)
        return vv_error_code(&x->err);
    const struct replace_request request = {kinds[call.method], &call.column, call.value,
                                            expects_value ? &expected : NULL, call.number};
    struct attempt a = attempt_for(x);
    return replace_cell(table, &request, &a.commit_hook, &x->answer.number, &x->err);
}

/* In the commits' turn, so the attempt has either been made or now never will be. */
static int settle(struct exchange *x) {
    struct node *const m = x->node;
    const Cluster__RequestId *const request_id = x->call->request_id;
    shared_pause(regions_of(m));
    const int status = dedup_records_reserve(&m->dedup_records, &x->err);
    if (status == 0)
        dedup_records_add(&m->dedup_records,
                          (struct dedup_record){.client_id = request_id->client_id,
                                                .serial = request_id->serial});
    const struct dedup_record found = dedup_records_find(&m->dedup_records, request_id->client_id);
    shared_resume(regions_of(m));
    x->answer.time = found.time;
    x->answer.number = found.sum;
    return status < 0 ? status : found.serial == request_id->serial && found.time != 0;
}

int exchange_write(struct exchange *x) {
    if (!x->call->request_id) return vv_fail(&x->err, -EPROTO, "the call has no ticket");
    if (x->call->method == CLUSTER__METHOD__SETTLE) return settle(x);
    /* A condition is first looked at outside the commits' turn, and must not fail on stale cells.
     */
    (void)shared_barrier(regions_of(x->node));
    if (x->call->method == CLUSTER__METHOD__PREPARE) return prepare(x);
    return x->call->method == CLUSTER__METHOD__COMMIT ? commit(x) : update(x);
}
