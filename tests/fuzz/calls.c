/* The calls of a session, as a mount's daemon would answer them. */
#include "rpc/cell_block.h"
#include "rpc/server/call_handlers.h"
#include "table/embedded.h"
#include "tests/fuzz/target.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

static const struct varve_family family = {.name = "f", .versions = 2};
static const struct varve_schema schema = {"t", &family, 1, false};

static void put_call(struct buf *calls, Wire__Call *call) {
    struct buf bytes = {0};
    call->table = 1;
    wire_pack(&call->base, &bytes);
    buf_put_sized(calls, buf_slice(&bytes));
    buf_free(&bytes);
}

/* An input is a run of calls, each as sized bytes. A seed has one between a write and a commit. */
static void seed_with(Wire__Call *call, seed_visitor *add_seed) {
    const ProtobufCBinaryData x = wire_bytes(slice_of_string("x"));
    Wire__Column *const column = WIRE_NEW(column, .row = x, .qualifier = x);
    Wire__BatchPart *part = WIRE_NEW(batch_part, .node = 0);
    struct buf calls = {0};
    put_call(&calls,
             WIRE_CALL(REPLACE, .replace = WIRE_NEW(replace, .column = column, .value = x)));
    put_call(&calls, call);
    put_call(&calls, WIRE_CALL(COMMIT, .commit = WIRE_NEW(commit, .parts = &part, .n_parts = 1)));
    add_seed(buf_slice(&calls));
    buf_free(&calls);
}

/* Whatever its kind's type, a field of that number can be given as zero or as no bytes. */
static void seed_with_every_kind(seed_visitor *add_seed) {
    for (unsigned i = 0; i < wire__call__descriptor.n_fields; i++) {
        const ProtobufCFieldDescriptor *const field = &wire__call__descriptor.fields[i];
        if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)) continue;
        Wire__Call call = WIRE__CALL__INIT;
        call.kind_case = (Wire__Call__KindCase)field->id;
        call.split = wire_bytes(SLICE_EMPTY); /* The union's largest member. */
        if (field->type == PROTOBUF_C_TYPE_MESSAGE) call.sync = wire_empty();
        if (field->type == PROTOBUF_C_TYPE_STRING) call.snapshot_find = wire_string("t");
        seed_with(&call, add_seed);
    }
}

static void start(seed_visitor *add_seed) {
    test_silence_log();
    seed_with_every_kind(add_seed);
    const struct varve_column y = {.row = slice_of_string("y")};
    struct buf put = {0};
    cell_block_put_operation(&put, 1, &(struct operation){OP_PUT, .column = y});
    struct wire_create_table space;
    Wire__CreateTable *const create = wire_from_create_table(&schema, &y.row, 1, &space);
    Wire__Column *column = WIRE_NEW(column, .row = wire_bytes(y.row));
    Wire__Erasure *place = WIRE_NEW(erasure, .table = 1, .row = column->row);
    Wire__Query *const query = WIRE_NEW(query, .columns = &column, .n_columns = 1);
    Wire__Bookmark *const bookmark = WIRE_NEW(bookmark, .row_number = 1, .row = column->row);
    Wire__BatchPart *const part = WIRE_NEW(batch_part, .operations = wire_bytes(buf_slice(&put)));
    Wire__BlobRead *const range = WIRE_NEW(blob_read, .pack = 1, .record = 1, .size = 1, .len = 1);
    Wire__Call *const calls[] = {
        WIRE_CALL(GET, .get = WIRE_NEW(get, .columns = &column, .n_columns = 1)),
        WIRE_CALL(SCAN, .scan = WIRE_NEW(scan, .query = query, .bookmark = bookmark)),
        WIRE_CALL(BLOB_READ, .blob_read = range),
        WIRE_CALL(BATCH_PART, .batch_part = part),
        WIRE_CALL(ERASE, .erase = WIRE_NEW(erase, .places = &place, .n_places = 1)),
        WIRE_CALL(SNAPSHOT_CREATE, .snapshot_create = WIRE_NEW(snapshot, .name = wire_string("s"))),
        WIRE_CALL(TABLE_CREATE, .table_create = create),
        WIRE_CALL(TABLE_FIND, .table_find = WIRE_NEW(find_table, .name = wire_string("t"))),
        WIRE_CALL(TABLE_ALTER, .table_alter = create->schema),
    };
    for (size_t i = 0; i < VV_COUNT(calls); i++) seed_with(calls[i], add_seed);
    buf_free(&put);
}

/* Returns whether the session goes on. */
static bool answer(struct call_client *caller, vv_slice body, struct buf *frame) {
    Wire__Call *call = NULL;
    VV_ASSERT(caller_load_of(body) < LOAD_COUNT);
    if (caller_decode(body, &call, &test_error) < 0) return false;
    const int status = caller_answer(caller, call, frame, &test_error);
    wire__call__free_unpacked(call, NULL);
    if (status < 0 || frame->len == 0) return status == 0;
    vv_slice rest = buf_slice(frame);
    ProtobufCMessage *const sent =
        wire_decode_within(&rest, &wire__answer__descriptor, INT32_MAX, &test_error);
    VV_ASSERT(sent && rest.len == 0);
    protobuf_c_message_free_unpacked(sent, NULL);
    return true;
}

static void run(vv_slice input) {
    struct env *const env = mem_env_new(1);
    struct served_store store = {0};
    struct call_client caller = {.store = &store, .authority = &authority_full};
    struct varve_table *table = NULL;
    assert_ok(embedded_open(env, &(struct varve_options){.mode = VARVE_CREATE_NEW}, EMBEDDED_INLINE,
                            &store.db, &test_error));
    assert_ok(varve_table_create(store.db, &schema, &table, &test_error));
    assert_true(VEC_PUSH(&caller.tables, table));
    struct buf frame = {0};
    struct cursor calls = cursor_over(input);
    while (cursor_more(&calls) && answer(&caller, cursor_sized(&calls), &frame)) continue;
    buf_free(&frame);
    call_client_free(&caller);
    assert_ok(varve_close(store.db, &test_error));
    mem_env_free(env);
}

const struct fuzz_target fuzz_calls = {"calls", start, run};
