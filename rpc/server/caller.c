#include "rpc/server/answer.h"

enum {
    NEEDS_TABLE = 1,
    WRITES = 2,
};

static const struct {
    int (*answer)(struct answer *a);
    enum load load;
    unsigned flags;
} methods[METHOD_COUNT] = {
    [CALL_SYNC] = {answer_store, LOAD_NONE, 0},
    [CALL_CHECK_ROOM] = {answer_store, LOAD_NONE, 0},
    [CALL_STATUS] = {answer_store, LOAD_NONE, 0},
    [CALL_STATISTICS] = {answer_store, LOAD_SCAN, 0},
    [CALL_REGION_LIST] = {answer_store, LOAD_READ, 0},
    [CALL_FLUSH] = {answer_store, LOAD_NONE, WRITES},
    [CALL_GC] = {answer_store, LOAD_MAINTENANCE, WRITES},
    [CALL_GC_ESTIMATE] = {answer_store, LOAD_MAINTENANCE, 0},
    [CALL_ERASE] = {answer_store, LOAD_MAINTENANCE, WRITES},

    [CALL_NOW] = {answer_times, LOAD_NONE, 0},
    [CALL_TIME_AGO] = {answer_times, LOAD_NONE, 0},
    [CALL_TIME_OF_SYSTEM] = {answer_times, LOAD_NONE, 0},
    [CALL_LAST_COMMIT] = {answer_times, LOAD_NONE, 0},
    [CALL_FIX_PAST] = {answer_times, LOAD_NONE, 0},
    [CALL_SNAPSHOT_CREATE] = {answer_times, LOAD_NONE, WRITES},
    [CALL_SNAPSHOT_DELETE] = {answer_times, LOAD_NONE, WRITES},
    [CALL_SNAPSHOT_FIND] = {answer_times, LOAD_NONE, 0},
    [CALL_SNAPSHOT_LIST] = {answer_times, LOAD_READ, 0},
    [CALL_SNAPSHOT_HOLDINGS] = {answer_times, LOAD_MAINTENANCE, 0},
    [CALL_MOMENT_LIST] = {answer_times, LOAD_SCAN, 0},
    [CALL_RETENTION_GET] = {answer_times, LOAD_NONE, 0},
    [CALL_RETENTION_SET] = {answer_times, LOAD_NONE, WRITES},
    [CALL_READABLE_BEFORE] = {answer_times, LOAD_NONE, 0},
    [CALL_READABLE_AFTER] = {answer_times, LOAD_NONE, 0},
    [CALL_PIN] = {answer_times, LOAD_NONE, 0},
    [CALL_PIN_NOW] = {answer_times, LOAD_NONE, 0},
    [CALL_UNPIN] = {answer_times, LOAD_NONE, 0},

    [CALL_TABLE_CREATE] = {answer_tables, LOAD_NONE, WRITES},
    [CALL_TABLE_FIND] = {answer_tables, LOAD_NONE, 0},
    [CALL_TABLE_LIST] = {answer_tables, LOAD_READ, 0},
    [CALL_TABLE_SCHEMA_AT] = {answer_tables, LOAD_NONE, NEEDS_TABLE},
    [CALL_TABLE_ALTER] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},
    [CALL_TABLE_TRUNCATE] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},
    [CALL_TABLE_DROP] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},
    [CALL_COMPACT] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},
    [CALL_SPLIT] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},
    [CALL_MERGE] = {answer_tables, LOAD_NONE, NEEDS_TABLE | WRITES},

    [CALL_BATCH_PART] = {answer_write, LOAD_WRITE, WRITES},
    [CALL_BATCH_COMMIT] = {answer_write, LOAD_WRITE, 0},
    [CALL_SET] = {answer_write, LOAD_WRITE, NEEDS_TABLE | WRITES},
    [CALL_INCREMENT] = {answer_write, LOAD_WRITE, NEEDS_TABLE | WRITES},
    [CALL_APPEND] = {answer_write, LOAD_WRITE, NEEDS_TABLE | WRITES},
    [CALL_COMPARE_AND_SET] = {answer_write, LOAD_WRITE, NEEDS_TABLE | WRITES},

    [CALL_GET] = {answer_read, LOAD_READ, NEEDS_TABLE},
    [CALL_SCAN] = {answer_read, LOAD_SCAN, NEEDS_TABLE},
    [CALL_BLOB_READ] = {answer_read, LOAD_READ, 0},
};

void caller_free(struct caller *caller) {
    varve_batch_free(caller->batch);
    for (size_t i = 0; i < caller->pins.len; i++) varve_unpin(caller->pins.at[i]);
    VEC_FREE(&caller->pins);
    VEC_FREE(&caller->tables);
}

int answer_check(const struct answer *a) {
    return a->added.in.bad ? fail_malformed_call(a->err) : 0;
}

int answer_find_table(const struct answer *a, uint32_t number, struct varve_table **out) {
    if (number == 0 || number > a->caller->tables.len)
        return vv_fail(a->err, -EPROTO, "the session has no table number %u", number);
    *out = a->caller->tables.at[number - 1];
    return 0;
}

void *answer_new_list(const struct answer *a, uint64_t count, size_t item_size) {
    if (count > CALL_MAX_ITEMS) {
        vv_error_set(a->err, -E2BIG, "a call to a mount can list at most %d rows or columns",
                     CALL_MAX_ITEMS);
        return NULL;
    }
    void *const list = calloc(VV_MAX(count, 1), item_size);
    if (!list) (void)vv_fail_memory(a->err);
    return list;
}

enum load caller_load_of(vv_slice call) {
    const uint64_t method = (uint64_t)code_number(&(struct coder){.in = cursor_over(call)}, 0);
    return method < METHOD_COUNT ? methods[method].load : LOAD_NONE;
}

static int carry_out(struct answer *a) {
    const unsigned flags = methods[a->call.method].flags;
    if (flags & WRITES && a->caller->is_read_only)
        return vv_fail(a->err, -EROFS, "the store was opened read-only");
    if ((a->call.table || flags & NEEDS_TABLE) &&
        answer_find_table(a, a->call.table, &a->table) < 0)
        return vv_error_code(a->err);
    return methods[a->call.method].answer(a);
}

static int finish_reply(struct buf *reply, struct reply_head head, const vv_error *failure,
                        vv_error *err) {
    if (head.status < 0) {
        head.number = (int64_t)strlen(failure->msg);
        buf_put(reply, slice_of_string(failure->msg));
    }
    if (buf_check(reply, err) < 0) return vv_error_code(err);
    head.size = (uint32_t)(reply->len - REPLY_HEAD_BYTES);
    reply_head_store(reply->ptr, &head);
    return 0;
}

int caller_answer(struct caller *caller, vv_slice call, struct buf *reply, vv_error *err) {
    vv_error failure;
    struct answer a = {.caller = caller,
                       .db = caller->offer->db,
                       .added.in = cursor_over(call),
                       .given.out = reply,
                       .err = &failure};
    code_call(&a.added, &a.call);
    const enum method method = a.call.method;
    const bool is_of_batch = method == CALL_BATCH_PART || method == CALL_BATCH_COMMIT;
    if (a.added.in.bad || (unsigned)method >= METHOD_COUNT || (caller->batch && !is_of_batch))
        return vv_fail(err, -EPROTO, "a client sent a malformed call");
    buf_clear(reply);
    if (method == CALL_BATCH_PART) {
        if (!caller->batch_failure.code && carry_out(&a) < 0) caller->batch_failure = failure;
        return 0;
    }
    if (!buf_extend(reply, REPLY_HEAD_BYTES)) return vv_fail_memory(err);
    const int status = carry_out(&a);
    return finish_reply(reply, (struct reply_head){.status = status, .number = a.number}, &failure,
                        err);
}
