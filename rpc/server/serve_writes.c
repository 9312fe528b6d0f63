/* Answers batches and atomic changes. */
#include "rpc/server/answer.h"

static int begin_batch(struct answer *a) {
    return a->caller->batch ? 0 : varve_batch_new(a->db, &a->caller->batch, a->err);
}

static int add_part(struct answer *a) {
    if (begin_batch(a) < 0) return vv_error_code(a->err);
    while (cursor_more(&a->added.in)) {
        struct operation op = {0};
        struct varve_table *table = NULL;
        uint32_t number = 0;
        code_operation(&a->added, &number, &op);
        if (answer_check(a) < 0 ||
            (op.kind != OP_ALLOW_RESERVE && answer_find_table(a, number, &table) < 0))
            return vv_error_code(a->err);
        backend_of(a->caller->batch)->batch_add(a->caller->batch, table, &op);
    }
    return 0;
}

static int commit(struct answer *a) {
    struct caller *const caller = a->caller;
    int status =
        caller->batch_failure.code ? vv_fail_as(a->err, &caller->batch_failure) : begin_batch(a);
    if (status == 0) status = varve_batch_commit(caller->batch, &a->number, a->err);
    varve_batch_free(caller->batch);
    caller->batch = NULL;
    caller->batch_failure.code = 0;
    return status;
}

static int compare_and_set(struct answer *a) {
    const bool expects_value = cursor_more(&a->added.in);
    vv_slice expected = SLICE_EMPTY;
    if (expects_value) code_slice(&a->added, &expected);
    if (answer_check(a) < 0) return vv_error_code(a->err);
    return varve_compare_and_set(a->table, &a->call.column, expects_value ? &expected : NULL,
                                 a->call.value, a->err);
}

int answer_write(struct answer *a) {
    const struct call *const call = &a->call;
    switch (call->method) {
    case CALL_BATCH_PART:
        return add_part(a);
    case CALL_BATCH_COMMIT:
        return commit(a);
    case CALL_SET:
        return varve_set(a->table, &call->column, call->value, a->err);
    case CALL_INCREMENT:
        return varve_increment(a->table, &call->column, call->number, &a->number, a->err);
    case CALL_APPEND:
        return varve_append(a->table, &call->column, call->value, a->err);
    default:
        VV_ASSERT(call->method == CALL_COMPARE_AND_SET);
        return compare_and_set(a);
    }
}
