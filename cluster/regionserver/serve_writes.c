/* A node's answers to the calls that commit a batch or replace a cell. Each attempt takes effect at
 * most once, and leaves a dedup record from which its client can learn the outcome. */
#include "cluster/regionserver/two_phase.h"
#include "table/batch.h"

/* One attempt of a client's. Its hook runs within the commit, under the commit lock. */
struct attempt {
    struct commit_hook commit_hook;
    struct exchange *exchange;
    struct dedup_record dedup_record;
    struct dedup_record_note note;
    struct coordinator coordinator; /* Used if other nodes have parts of the batch. */
};

static struct attempt *attempt_of(struct commit_hook *hook) {
    return VV_CONTAINER(hook, struct attempt, commit_hook);
}

static int seal_attempt(struct commit_hook *hook, vv_slice batch, vv_error *err) {
    struct attempt *const a = attempt_of(hook);
    struct dedup_records *const dedup_records = &a->exchange->node->dedup_records;
    if (dedup_records_find(dedup_records, a->dedup_record.client_id).serial >=
        a->dedup_record.serial)
        return vv_fail(err, -EALREADY, "the client has given this attempt up");
    if (dedup_records_reserve(dedup_records, err) < 0) return vv_error_code(err);
    a->dedup_record.sum = hook->sum;
    const Wire__Call *const call = a->exchange->call;
    const bool is_shared = call->kind_case == WIRE__CALL__KIND_COMMIT && call->commit->n_parts > 1;
    if (batch.len > 0 || is_shared) hook->note = dedup_record_encode(&a->dedup_record, &a->note);
    return is_shared ? two_phase_coordinate(&a->coordinator, a->exchange, hook, batch, err) : 0;
}

static void issue_dedup_record(struct commit_hook *hook, int64_t time) {
    struct attempt *const a = attempt_of(hook);
    a->dedup_record.time = time;
    dedup_records_add(&a->exchange->node->dedup_records, a->dedup_record);
}

static struct attempt attempt_for(struct exchange *x, const Wire__RequestId *id) {
    return (struct attempt){.commit_hook = {.seal = seal_attempt, .logged = issue_dedup_record},
                            .exchange = x,
                            .dedup_record = {.client_id = id->client_id, .serial = id->serial}};
}

/* A condition is first checked outside the commit lock, and must not fail there on cells that a
 * prepared batch, which others may have seen committed, is about to replace. */
static void await_prepared_batch(struct exchange *x) {
    (void)shared_barrier(regions_of(x->node));
}

static int add_operations(struct exchange *x, struct varve_batch *batch,
                          const Wire__BatchPart *part) {
    struct cursor block = cursor_over(wire_slice(part->operations));
    for (size_t conditions = 0; cursor_more(&block);) {
        uint32_t id = 0;
        struct varve_table *table = NULL;
        const struct operation op = cell_block_take_operation(&block, &id);
        if (block.bad) return wire_fail_malformed_call(&x->err);
        if (shared_store_find_table(&x->node->shared, id, &table, &x->err) < 0)
            return vv_error_code(&x->err);
        if (operation_is_condition(&op) && conditions < part->n_condition_numbers)
            batch_number_next_condition(batch, part->condition_numbers[conditions++]);
        embedded_batch_add(batch, table, &op);
    }
    return 0;
}

static int commit_part(struct exchange *x, const Wire__BatchPart *part,
                       bool may_write_system_tables, struct commit_hook *hook) {
    const enum batch_reach reach = may_write_system_tables ? BATCH_ANY_TABLE : BATCH_USERS_TABLES;
    struct varve_batch *batch = NULL;
    await_prepared_batch(x);
    int status = batch_new_reaching(x->node->shared.db, reach, &batch, &x->err);
    if (status == 0) status = add_operations(x, batch, part);
    if (status == 0) status = batch_commit_with_hook(batch, hook, &x->err);
    varve_batch_free(batch);
    return status;
}

int serve_commit(struct exchange *x) {
    const Wire__Commit *const commit = x->call->commit;
    if (!commit->request_id || commit->n_parts == 0) return wire_fail_malformed_call(&x->err);
    struct attempt a = attempt_for(x, commit->request_id);
    const int status =
        commit_part(x, commit->parts[0], commit->may_write_system_tables, &a.commit_hook);
    two_phase_finish(&a.coordinator, x->node, status == 0);
    x->answer.commit_time = a.dedup_record.time;
    return status;
}

int serve_prepare(struct exchange *x) {
    const Wire__Prepare *const prepare = x->call->prepare;
    if (!prepare->part) return wire_fail_malformed_call(&x->err);
    struct participant f = two_phase_participate(x);
    return commit_part(x, prepare->part, prepare->may_write_system_tables, &f.commit_hook);
}

int serve_replace(struct exchange *x) {
    const Wire__Replace *const replace = x->call->replace;
    struct replace_arguments arguments;
    struct varve_table *table = NULL;
    if (!replace->request_id) return wire_fail_malformed_call(&x->err);
    await_prepared_batch(x);
    if (wire_to_replace(replace, &arguments, &x->err) < 0 ||
        shared_store_find_table(&x->node->shared, x->call->table, &table, &x->err) < 0)
        return vv_error_code(&x->err);
    struct attempt a = attempt_for(x, replace->request_id);
    return replace_cell(table, &arguments.request, &a.commit_hook, &x->answer.sum, &x->err);
}

/* It holds the commit lock, and leaves a record of that serial. So the attempt has either been made
 * already, or will be refused if it still arrives. */
int serve_resolve(struct exchange *x) {
    struct node *const n = x->node;
    const Wire__RequestId *const id = x->call->resolve;
    shared_pause(regions_of(n));
    const int status = dedup_records_reserve(&n->dedup_records, &x->err);
    if (status == 0)
        dedup_records_add(&n->dedup_records,
                          (struct dedup_record){.client_id = id->client_id, .serial = id->serial});
    const struct dedup_record found = dedup_records_find(&n->dedup_records, id->client_id);
    shared_resume(regions_of(n));
    x->answer.commit_time = found.time;
    x->answer.sum = found.sum;
    return status < 0 ? status : found.serial == id->serial && found.time != 0;
}
