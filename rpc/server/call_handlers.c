#include "rpc/server/call_handlers.h"

#include "rpc/scan_pages.h"
#include "table/guarded_calls.h"

enum {
    MAX_MOMENTS = 1 << 20,
    TAG_TYPE_BITS = 3, /* A protobuf field starts with its number, shifted left by these. */
};

struct request {
    struct call_client *caller;
    struct varve *db;
    const Wire__Call *call;
    struct varve_table *table; /* The call's, if it names one. */
    struct buf *frame;
    vv_error *err;
};

/* Adds fields to the answer, and returns 0. They are encoded at once, so they need not outlive the
 * handler; and lists can be added an item at a time. */
#define ANSWER(r, ...) add_to_answer(r, WIRE_NEW(answer, __VA_ARGS__))

static int add_to_answer(struct request *r, const Wire__Answer *fields) {
    wire_extend_frame(&fields->base, r->frame);
    return 0;
}

static int find_table(const struct request *r, uint32_t number, struct varve_table **out) {
    if (number == 0 || number > r->caller->tables.len)
        return vv_fail(r->err, -EPROTO, "the session has no table number %u", number);
    *out = r->caller->tables.at[number - 1];
    return 0;
}

static int check_writable(const struct request *r) {
    return r->caller->is_read_only ? vv_fail(r->err, -EROFS, "the store was opened read-only") : 0;
}

/* ---- Reads ---- */

static int serve_get(struct request *r) {
    struct buf cells = {0};
    const int status = cell_block_answer_get(r->table, r->call->get, &cells, r->err);
    if (status == 0) ANSWER(r, .cells = wire_bytes(buf_slice(&cells)));
    buf_free(&cells);
    return status;
}

static int serve_scan(struct request *r) {
    struct page page = {0};
    const int status = page_answer(r->table, r->call->scan, &page, r->err);
    ANSWER(r, .cells = wire_bytes(buf_slice(&page.cells)),
           .bookmark = page.has_bookmark ? &page.bookmark : NULL);
    page_free(&page);
    return status;
}

static int serve_blob_read(struct request *r) {
    const Wire__BlobRead *const range = r->call->blob_read;
    const struct varve_blob blob = {range->pack, range->record, range->size};
    struct buf bytes = {0};
    /* The store refuses a longer read before it writes a byte. */
    if (!buf_extend(&bytes, VV_MIN(range->len, VARVE_MAX_VALUE))) return vv_fail_memory(r->err);
    const int status = varve_blob_read(r->db, &blob, range->offset, range->len, bytes.ptr, r->err);
    if (status == 0) ANSWER(r, .blob_bytes = wire_bytes(buf_slice(&bytes)));
    buf_free(&bytes);
    return status;
}

/* ---- Writes ---- */

static int add_operations(struct request *r, const Wire__BatchPart *part) {
    struct varve_batch **const batch = &r->caller->batch;
    if (!*batch && varve_batch_new(r->db, batch, r->err) < 0) return vv_error_code(r->err);
    for (struct cursor block = cursor_over(wire_slice(part->operations)); cursor_more(&block);) {
        uint32_t number = 0;
        struct varve_table *table = NULL;
        const struct operation op = cell_block_take_operation(&block, &number);
        if (block.bad) return wire_fail_malformed_call(r->err);
        /* Checked here, since even a read-only handle may commit an empty batch. */
        if (check_writable(r) < 0 ||
            (op.kind != OP_ALLOW_RESERVE && find_table(r, number, &table) < 0))
            return vv_error_code(r->err);
        backend_of(*batch)->batch_add(*batch, table, &op);
    }
    return 0;
}

static int serve_batch_part(struct request *r) {
    return add_operations(r, r->call->batch_part);
}

static int serve_commit(struct request *r) {
    struct call_client *const caller = r->caller;
    const Wire__Commit *const commit = r->call->commit;
    int64_t time = 0;
    int status = caller->batch_failure.code ? vv_fail_as(r->err, &caller->batch_failure) : 0;
    if (status == 0)
        status = commit->n_parts == 1 ? add_operations(r, commit->parts[0])
                                      : wire_fail_malformed_call(r->err);
    if (status == 0) status = varve_batch_commit(caller->batch, &time, r->err);
    varve_batch_free(caller->batch);
    caller->batch = NULL;
    caller->batch_failure.code = 0;
    return status < 0 ? status : ANSWER(r, .commit_time = time);
}

static int serve_replace(struct request *r) {
    struct replace_arguments arguments;
    int64_t sum = 0;
    if (wire_to_replace(r->call->replace, &arguments, r->err) < 0) return vv_error_code(r->err);
    const int status = backend_of(r->table)->replace(r->table, &arguments.request, &sum, r->err);
    if (sum != 0) ANSWER(r, .sum = sum);
    return status;
}

/* ---- The store as a whole ---- */

static int serve_sync(struct request *r) {
    return varve_sync(r->db, r->err);
}

static int serve_check_room(struct request *r) {
    return varve_check_room(r->db, r->err);
}

static int serve_status(struct request *r) {
    struct varve_status status;
    if (varve_status(r->db, &status, r->err) < 0) return vv_error_code(r->err);
    Wire__Status message = wire_from_status(&status);
    /* The message requires statistics, but they are slow to gather and have a call of their own. */
    message.statistics = &(Wire__Statistics)WIRE__STATISTICS__INIT;
    return ANSWER(r, .store_status = &message);
}

static int serve_statistics(struct request *r) {
    struct varve_statistics statistics;
    if (varve_statistics(r->db, &statistics, r->err) < 0) return vv_error_code(r->err);
    Wire__Statistics message = wire_from_statistics(&statistics);
    return ANSWER(r, .statistics = &message);
}

static int answer_region(void *request, const struct varve_region *region) {
    Wire__Region message = wire_from_region(region);
    return ANSWER(request, .regions = &(Wire__Region *){&message}, .n_regions = 1);
}

static int serve_region_list(struct request *r) {
    return varve_region_list(r->db, answer_region, r, r->err);
}

static int serve_flush(struct request *r) {
    return varve_flush(r->db, r->err);
}

static int serve_gc(struct request *r) {
    uint64_t bytes = 0;
    if (guarded_gc(r->caller->authority, r->db, &bytes, r->err) < 0) return vv_error_code(r->err);
    return ANSWER(r, .freed_bytes = bytes);
}

static int serve_gc_estimate(struct request *r) {
    const Wire__RetentionPolicy *const given = r->call->gc_estimate->policy;
    const struct varve_retention policy =
        given ? wire_to_policy(given) : (struct varve_retention){0};
    uint64_t bytes = 0;
    if (varve_gc_estimate_tiers(r->db, given ? &policy : NULL, &bytes, r->err) < 0)
        return vv_error_code(r->err);
    return ANSWER(r, .freed_bytes = bytes);
}

static int serve_erase(struct request *r) {
    const Wire__Erase *const erase = r->call->erase;
    if (wire_check_item_count(erase->n_places, r->err) < 0) return vv_error_code(r->err);
    struct varve_erasure *const places = calloc(erase->n_places + 1, sizeof *places);
    int status = places ? 0 : vv_fail_memory(r->err);
    for (size_t i = 0; status == 0 && i < erase->n_places; i++) {
        places[i] = wire_to_erasure(erase->places[i]);
        status = find_table(r, erase->places[i]->table, &places[i].table);
    }
    if (status == 0)
        status = guarded_erase(r->caller->authority, r->db, places, erase->n_places, r->err);
    free(places);
    return status;
}

/* ---- The clock, snapshots and retention ---- */

static int serve_now(struct request *r) {
    return ANSWER(r, .time = varve_now(r->db));
}

static int serve_time_ago(struct request *r) {
    return ANSWER(r, .time = varve_time_ago(r->db, r->call->time_ago_ns));
}

static int serve_time_of_system(struct request *r) {
    return ANSWER(r, .time = varve_time_of_system(r->db, r->call->time_of_system));
}

static int serve_last_commit(struct request *r) {
    return ANSWER(r, .time = varve_last_commit(r->db));
}

static int serve_fix_past(struct request *r) {
    return varve_fix_past(r->db, r->call->fix_past, r->err);
}

static int serve_snapshot_create(struct request *r) {
    const struct served_store *const store = r->caller->store;
    const Wire__Snapshot *const snapshot = r->call->snapshot_create;
    int64_t time = 0;
    if ((store->before_snapshot && store->before_snapshot(store->context, r->err) < 0) ||
        varve_snapshot_create(r->db, snapshot->name, snapshot->time, &time, r->err) < 0)
        return vv_error_code(r->err);
    return ANSWER(r, .time = time);
}

static int serve_snapshot_delete(struct request *r) {
    return guarded_snapshot_delete(r->caller->authority, r->db, r->call->snapshot_delete->name,
                                   r->err);
}

static int serve_snapshot_find(struct request *r) {
    int64_t time = 0;
    const int found = varve_snapshot_find(r->db, r->call->snapshot_find, &time, r->err);
    ANSWER(r, .time = time);
    return found;
}

static int answer_holding(void *request, const char *name, int64_t time, uint64_t bytes) {
    Wire__Snapshot *snapshot =
        WIRE_NEW(snapshot, .name = wire_string(name), .time = time, .own_bytes = bytes);
    return ANSWER(request, .snapshots = &snapshot, .n_snapshots = 1);
}

static int answer_snapshot(void *request, const char *name, int64_t time) {
    return answer_holding(request, name, time, 0);
}

static int serve_snapshot_list(struct request *r) {
    return varve_snapshot_list(r->db, answer_snapshot, r, r->err);
}

static int serve_snapshot_holdings(struct request *r) {
    return varve_snapshot_holdings(r->db, answer_holding, r, r->err);
}

static int answer_moment(void *request, int64_t time) {
    return ANSWER(request, .moments = &time, .n_moments = 1);
}

static int serve_moment_list(struct request *r) {
    return varve_moment_list(r->db, VV_MIN(r->call->moment_list, MAX_MOMENTS), answer_moment, r,
                             r->err);
}

static int serve_retention_get(struct request *r) {
    struct varve_retention policy;
    const bool has_policy = varve_retention_get_tiers(r->db, r->table, &policy);
    Wire__RetentionPolicy message = wire_from_policy(&policy);
    ANSWER(r, .policy = &message);
    return has_policy;
}

static int serve_retention_set(struct request *r) {
    const struct varve_retention policy = wire_to_policy(r->call->retention_set);
    return guarded_retention_set(r->caller->authority, r->db, r->table, &policy, NULL, r->err);
}

static int serve_lock_get(struct request *r) {
    struct varve_lock lock;
    if (varve_lock_get(r->db, r->table, &lock, r->err) < 0) return vv_error_code(r->err);
    Wire__Lock message = wire_from_lock(&lock);
    return ANSWER(r, .lock = &message);
}

static int serve_retention_rules(struct request *r) {
    struct buf encoded = {0};
    struct rules *const rules = system_hold_rules(r->db);
    rules_encode(rules, &encoded);
    rules_release(rules);
    int status = buf_check(&encoded, r->err);
    if (status == 0) status = ANSWER(r, .retention_rules = wire_bytes(buf_slice(&encoded)));
    buf_free(&encoded);
    return status;
}

static int serve_retention_set_with_lock(struct request *r) {
    const Wire__LockedPolicy *const given = r->call->retention_set_with_lock;
    if (!given->policy) return wire_fail_malformed_call(r->err);
    const struct varve_retention policy = wire_to_policy(given->policy);
    return guarded_retention_set(r->caller->authority, r->db, r->table, &policy, &given->lock_ns,
                                 r->err);
}

static int serve_readable_before(struct request *r) {
    return ANSWER(r, .time = varve_readable_before(r->db, r->table, r->call->readable_before));
}

static int serve_readable_after(struct request *r) {
    return ANSWER(r, .time = varve_readable_after(r->db, r->table, r->call->readable_after));
}

static int pin(struct request *r, int64_t time) {
    struct call_client *const caller = r->caller;
    uint32_t id = 0;
    while (id < caller->pins.len && caller->pins.at[id]) id++;
    if (id == CALLER_MAX_PINS)
        return vv_fail(r->err, -EMFILE, "a handle on a mount can have %d scans and pins at once",
                       CALLER_MAX_PINS);
    if (id == caller->pins.len && !VEC_PUSH(&caller->pins, NULL)) return vv_fail_memory(r->err);
    if (varve_pin(r->db, r->table, time, &caller->pins.at[id], r->err) < 0)
        return vv_error_code(r->err);
    return ANSWER(r, .pin_id = id, .time = time);
}

static int serve_pin(struct request *r) {
    return pin(r, r->call->pin);
}

/* Under a short policy, a commit and a thinning can come between taking the time and pinning it. */
static int serve_pin_now(struct request *r) {
    int64_t now = 0;
    int status = 0;
    do {
        now = varve_now(r->db);
        status = pin(r, now);
    } while (status == -ERANGE && varve_last_commit(r->db) > now);
    return status;
}

static int serve_unpin(struct request *r) {
    const uint32_t id = r->call->unpin;
    if (id >= r->caller->pins.len) return vv_fail(r->err, -EPROTO, "the session has no such pin");
    varve_unpin(r->caller->pins.at[id]);
    r->caller->pins.at[id] = NULL;
    return 0;
}

/* ---- Tables ---- */

/* Returns the table's number in the session, or 0 if there is no memory. */
static uint32_t number_table(struct call_client *caller, struct varve_table *table) {
    uint32_t index = 0;
    while (index < caller->tables.len && caller->tables.at[index] != table) index++;
    return index < caller->tables.len || VEC_PUSH(&caller->tables, table) ? index + 1 : 0;
}

/* Its ancestors go first, since varve_table_origin cannot fail, and so must need no call. */
static int answer_table(void *request, struct varve_table *table) {
    struct request *const r = request;
    struct varve_table *lineage[VARVE_MAX_CLONE_DEPTH + 1] = {table};
    int64_t forks[VV_COUNT(lineage)] = {0};
    size_t depth = 0;
    while (depth < VARVE_MAX_CLONE_DEPTH &&
           varve_table_origin(lineage[depth], &lineage[depth + 1], &forks[depth]))
        depth++;
    for (uint32_t parent = 0;; depth--) {
        const uint32_t number = number_table(r->caller, lineage[depth]);
        if (number == 0) return vv_fail_memory(r->err);
        struct wire_schema space;
        Wire__Table *message =
            WIRE_NEW(table, .number = number, .parent = parent, .forked = forks[depth],
                     .schema = wire_from_schema(varve_table_schema(lineage[depth]), &space));
        if (depth == 0) return ANSWER(r, .tables = &message, .n_tables = 1);
        ANSWER(r, .ancestors = &message, .n_ancestors = 1);
        parent = number;
    }
}

static int then_answer_table(struct request *r, int status) {
    return status < 0 ? status : answer_table(r, r->table);
}

static int serve_table_create(struct request *r) {
    struct create_table_arguments given;
    wire_to_create_table(r->call->table_create, &given);
    return then_answer_table(r, guarded_table_create_split(r->caller->authority, r->db,
                                                           given.schema, given.rows,
                                                           given.row_count, &r->table, r->err));
}

static int serve_table_clone(struct request *r) {
    const Wire__CloneTable *const clone = r->call->table_clone;
    return then_answer_table(
        r, varve_table_clone(r->table, clone->name, clone->as_of, &r->table, r->err));
}

static int serve_table_find(struct request *r) {
    const Wire__FindTable *const find = r->call->table_find;
    return then_answer_table(
        r, varve_table_find_at(r->db, find->name, find->as_of, &r->table, r->err));
}

static int serve_table_list(struct request *r) {
    return varve_table_list(r->db, r->call->table_list, answer_table, r, r->err);
}

static int serve_table_schema_at(struct request *r) {
    const struct varve_schema *const schema =
        varve_table_schema_at(r->table, r->call->table_schema_at);
    struct wire_schema space;
    return schema ? ANSWER(r, .schema = wire_from_schema(schema, &space)) : 0;
}

static int serve_table_alter(struct request *r) {
    struct schema_space space;
    const struct varve_schema *const changes = wire_to_schema(r->call->table_alter, &space);
    return then_answer_table(r,
                             guarded_table_alter(r->caller->authority, r->table, changes->families,
                                                 changes->family_count, r->err));
}

static int serve_table_truncate(struct request *r) {
    return then_answer_table(r, guarded_table_truncate(r->caller->authority, r->table, r->err));
}

static int serve_table_drop(struct request *r) {
    return then_answer_table(r, guarded_table_drop(r->caller->authority, r->table, r->err));
}

static int serve_compact(struct request *r) {
    return varve_compact(r->table, r->err);
}

static int serve_split(struct request *r) {
    return varve_split(r->table, wire_slice(r->call->split), r->err);
}

static int serve_merge(struct request *r) {
    return varve_merge(r->table, wire_slice(r->call->merge), r->err);
}

/* ---- Dispatching ---- */

enum {
    NEEDS_TABLE = 1,
    WRITES = 2,
};

/* By the kind of call. */
static const struct handler {
    int (*serve)(struct request *r);
    enum load load;
    unsigned flags;
} handlers[] = {
    [WIRE__CALL__KIND_GET] = {serve_get, LOAD_READ, NEEDS_TABLE},
    [WIRE__CALL__KIND_SCAN] = {serve_scan, LOAD_SCAN, NEEDS_TABLE},
    [WIRE__CALL__KIND_BLOB_READ] = {serve_blob_read, LOAD_READ, 0},
    [WIRE__CALL__KIND_BATCH_PART] = {serve_batch_part, LOAD_WRITE, 0},
    [WIRE__CALL__KIND_COMMIT] = {serve_commit, LOAD_WRITE, 0},
    [WIRE__CALL__KIND_REPLACE] = {serve_replace, LOAD_WRITE, NEEDS_TABLE | WRITES},

    [WIRE__CALL__KIND_SYNC] = {serve_sync, LOAD_NONE, 0},
    [WIRE__CALL__KIND_CHECK_ROOM] = {serve_check_room, LOAD_NONE, 0},
    [WIRE__CALL__KIND_STATUS] = {serve_status, LOAD_NONE, 0},
    [WIRE__CALL__KIND_STATISTICS] = {serve_statistics, LOAD_SCAN, 0},
    [WIRE__CALL__KIND_REGION_LIST] = {serve_region_list, LOAD_READ, 0},
    [WIRE__CALL__KIND_FLUSH] = {serve_flush, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_GC] = {serve_gc, LOAD_MAINTENANCE, WRITES},
    [WIRE__CALL__KIND_GC_ESTIMATE] = {serve_gc_estimate, LOAD_MAINTENANCE, 0},
    [WIRE__CALL__KIND_ERASE] = {serve_erase, LOAD_MAINTENANCE, WRITES},

    [WIRE__CALL__KIND_NOW] = {serve_now, LOAD_NONE, 0},
    [WIRE__CALL__KIND_TIME_AGO_NS] = {serve_time_ago, LOAD_NONE, 0},
    [WIRE__CALL__KIND_TIME_OF_SYSTEM] = {serve_time_of_system, LOAD_NONE, 0},
    [WIRE__CALL__KIND_LAST_COMMIT] = {serve_last_commit, LOAD_NONE, 0},
    [WIRE__CALL__KIND_FIX_PAST] = {serve_fix_past, LOAD_NONE, 0},
    [WIRE__CALL__KIND_SNAPSHOT_CREATE] = {serve_snapshot_create, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_SNAPSHOT_DELETE] = {serve_snapshot_delete, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_SNAPSHOT_FIND] = {serve_snapshot_find, LOAD_NONE, 0},
    [WIRE__CALL__KIND_SNAPSHOT_LIST] = {serve_snapshot_list, LOAD_READ, 0},
    [WIRE__CALL__KIND_SNAPSHOT_HOLDINGS] = {serve_snapshot_holdings, LOAD_MAINTENANCE, 0},
    [WIRE__CALL__KIND_MOMENT_LIST] = {serve_moment_list, LOAD_SCAN, 0},
    [WIRE__CALL__KIND_RETENTION_GET] = {serve_retention_get, LOAD_NONE, 0},
    [WIRE__CALL__KIND_RETENTION_SET] = {serve_retention_set, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_LOCK_GET] = {serve_lock_get, LOAD_NONE, 0},
    [WIRE__CALL__KIND_RETENTION_SET_WITH_LOCK] = {serve_retention_set_with_lock, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_RETENTION_RULES] = {serve_retention_rules, LOAD_NONE, 0},
    [WIRE__CALL__KIND_READABLE_BEFORE] = {serve_readable_before, LOAD_NONE, 0},
    [WIRE__CALL__KIND_READABLE_AFTER] = {serve_readable_after, LOAD_NONE, 0},
    [WIRE__CALL__KIND_PIN] = {serve_pin, LOAD_NONE, 0},
    [WIRE__CALL__KIND_PIN_NOW] = {serve_pin_now, LOAD_NONE, 0},
    [WIRE__CALL__KIND_UNPIN] = {serve_unpin, LOAD_NONE, 0},

    [WIRE__CALL__KIND_TABLE_CREATE] = {serve_table_create, LOAD_NONE, WRITES},
    [WIRE__CALL__KIND_TABLE_CLONE] = {serve_table_clone, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_TABLE_FIND] = {serve_table_find, LOAD_NONE, 0},
    [WIRE__CALL__KIND_TABLE_LIST] = {serve_table_list, LOAD_READ, 0},
    [WIRE__CALL__KIND_TABLE_SCHEMA_AT] = {serve_table_schema_at, LOAD_NONE, NEEDS_TABLE},
    [WIRE__CALL__KIND_TABLE_ALTER] = {serve_table_alter, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_TABLE_TRUNCATE] = {serve_table_truncate, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_TABLE_DROP] = {serve_table_drop, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_COMPACT] = {serve_compact, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_SPLIT] = {serve_split, LOAD_NONE, NEEDS_TABLE | WRITES},
    [WIRE__CALL__KIND_MERGE] = {serve_merge, LOAD_NONE, NEEDS_TABLE | WRITES},
};

/* NULL if a mount takes no such calls. */
static const struct handler *handler_of(uint64_t kind) {
    return kind < VV_COUNT(handlers) && handlers[kind].serve ? &handlers[kind] : NULL;
}

enum load caller_load_of(vv_slice body) {
    struct cursor fields = cursor_over(body);
    const struct handler *const handler = handler_of(cursor_varint(&fields) >> TAG_TYPE_BITS);
    return handler ? handler->load : LOAD_NONE;
}

/* A list of empty messages takes fifty times more memory than bytes, so decoding has a budget. */
static void *allocate_within(void *bytes_left, size_t size) {
    if (size > *(size_t *)bytes_left) return NULL;
    *(size_t *)bytes_left -= size;
    return malloc(size);
}

static void release(void *bytes_left, void *memory) {
    (void)bytes_left;
    free(memory);
}

int caller_decode(vv_slice body, Wire__Call **out, vv_error *err) {
    ProtobufCAllocator allocator = {allocate_within, release, &(size_t){2 * CALL_MAX_BYTES}};
    *out = wire__call__unpack(&allocator, body.len, body.ptr);
    return *out ? 0 : vv_fail(err, -EPROTO, "a client sent a malformed call");
}

static int dispatch(struct request *r) {
    const struct handler *const handler = handler_of(r->call->kind_case);
    if (!handler) return wire_fail_unknown_call("the mount", r->err);
    if ((handler->flags & WRITES && check_writable(r) < 0) ||
        ((r->call->table || handler->flags & NEEDS_TABLE) &&
         find_table(r, r->call->table, &r->table) < 0))
        return vv_error_code(r->err);
    return handler->serve(r);
}

int caller_answer(struct call_client *caller, const Wire__Call *call, struct buf *frame,
                  vv_error *err) {
    vv_error failure;
    struct request r = {caller, caller->store->db, call, .frame = frame, .err = &failure};
    buf_clear(frame);
    if (call->kind_case == WIRE__CALL__KIND_BATCH_PART) {
        /* A part has no answer, so the commit reports its failure. */
        if (!caller->batch_failure.code && dispatch(&r) < 0) caller->batch_failure = failure;
        return 0;
    }
    if (caller->batch && call->kind_case != WIRE__CALL__KIND_COMMIT)
        return vv_fail(err, -EPROTO, "a client made another call in the middle of a batch");
    const int status = dispatch(&r);
    if (status != 0 || frame->len == 0)
        ANSWER(&r, .status = status, .message = status < 0 ? failure.msg : NULL);
    return buf_check(frame, err);
}

void call_client_free(struct call_client *caller) {
    varve_batch_free(caller->batch);
    for (size_t i = 0; i < caller->pins.len; i++) varve_unpin(caller->pins.at[i]);
    VEC_FREE(&caller->pins);
    VEC_FREE(&caller->tables);
}
