/* The calls of a session, as a mount's daemon would answer them. */
#include "rpc/server/caller.h"
#include "table/embedded.h"
#include "tests/fuzz/target.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

static const struct varve_family family = {.name = "f", .versions = 2};
static const struct varve_schema schema = {"t", &family, 1, false};

static void put_call(struct buf *calls, enum method method, const struct buf *added) {
    const vv_slice x = slice_of_string("x");
    struct buf bytes = {0};
    code_call(WRITER(&bytes),
              &(struct call){method, 1, 0, 1, "t", {x, 0, x}, slice_of_string("1")});
    buf_put(&bytes, buf_slice(added));
    buf_put_sized(calls, buf_slice(&bytes));
    buf_free(&bytes);
}

static void put_added(struct buf *added, enum method method) {
    struct operation op = {OP_PUT, .column.row = slice_of_string("y")};
    struct flat_schema flat;
    flat_schema_set(&flat, &schema);
    if (method == CALL_TABLE_CREATE || method == CALL_TABLE_ALTER)
        code_schema(WRITER(added), &flat);
    if (method == CALL_TABLE_CREATE) code_slice(WRITER(added), &op.column.row);
    if (method == CALL_BATCH_PART || method == CALL_ERASE)
        code_operation(WRITER(added), &(uint32_t){1}, &op);
    if (method == CALL_GET) code_column(WRITER(added), &op.column);
    if (method == CALL_RETENTION_SET) code_policy(WRITER(added), &(struct varve_policy){0});
    if (method == CALL_BLOB_READ)
        code_blob_range(WRITER(added), &(struct blob_range){{1, 1, 1}, 0, 1});
    if (method != CALL_SCAN) return;
    code_query(WRITER(added), &(struct varve_query){0});
    code_number(WRITER(added), 1);
    code_cell(WRITER(added), &(struct varve_cell){.column = op.column});
}

/* An input is a run of calls, each as sized bytes. */
static void start(seed_visitor *add_seed) {
    test_silence_log();
    for (enum method method = 0; method < METHOD_COUNT; method++) {
        struct buf calls = {0};
        struct buf added = {0};
        put_call(&calls, CALL_SET, &added);
        put_added(&added, method);
        put_call(&calls, method, &added);
        put_call(&calls, CALL_BATCH_COMMIT, &added);
        add_seed(buf_slice(&calls));
        buf_free(&added);
        buf_free(&calls);
    }
}

static void run(vv_slice input) {
    struct env *const env = mem_env_new(1);
    struct offer offer = {0};
    struct caller caller = {.offer = &offer};
    struct varve_table *table = NULL;
    assert_ok(embedded_open(env, &(struct varve_options){.mode = VARVE_CREATE_NEW}, EMBEDDED_INLINE,
                            &offer.db, &test_error));
    assert_ok(varve_table_create(offer.db, &schema, &table, &test_error));
    assert_true(VEC_PUSH(&caller.tables, table));
    struct buf reply = {0};
    for (struct cursor calls = cursor_over(input); cursor_more(&calls);) {
        const vv_slice call = cursor_sized(&calls);
        VV_ASSERT(caller_load_of(call) < LOAD_COUNT);
        if (caller_answer(&caller, call, &reply, &test_error) < 0) break;
        VV_ASSERT(reply.len == 0 ||
                  reply_head_load(reply.ptr).size == reply.len - REPLY_HEAD_BYTES);
    }
    buf_free(&reply);
    caller_free(&caller);
    assert_ok(varve_close(offer.db, &test_error));
    mem_env_free(env);
}

const struct fuzz_target fuzz_calls = {"calls", start, run};
