/* Batches and atomic changes. A batch stays here until its commit, so that a client which takes its
 * time costs the daemon nothing. */
#include "rpc/client/connection.h"
#include "rpc/sent_batch.h"

struct remote_batch {
    const struct backend *backend;
    struct connection *connection;
    struct buf calls; /* The parts, of which the last is still open unless there is none. */
    size_t last_part;
    uint64_t counted_bytes;
    vv_error failure; /* Its code is 0 until there is one. */
};

static struct remote_batch *batch_of(struct varve_batch *batch) {
    return (struct remote_batch *)batch;
}

void remote_batch_add(struct varve_batch *batch, struct varve_table *table,
                      const struct operation *given) {
    struct operation op = *given;
    uint32_t number = 0;
    struct remote_batch *const b = batch_of(batch);
    if (b->failure.code ||
        connection_number_table(b->connection, table, &number, &b->failure) < 0 ||
        sent_check_sizes(&b->counted_bytes, &op, &b->failure) < 0)
        return;
    if (b->calls.len == 0 || b->calls.len - b->last_part >= PIECE_MAX_BYTES) {
        if (b->calls.len > 0) call_end(&b->calls, b->last_part);
        b->last_part = call_begin(&b->calls, (struct call){.method = CALL_BATCH_PART});
    }
    code_operation(WRITER(&b->calls), &number, &op);
}

int remote_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    struct remote_batch *const b = malloc(sizeof *b);
    if (!b) return vv_fail_memory(err);
    *b = (struct remote_batch){&remote_backend, .connection = connection_of(db)};
    *out = (struct varve_batch *)b;
    return 0;
}

void remote_batch_free(struct varve_batch *batch) {
    buf_free(&batch_of(batch)->calls);
    free(batch);
}

static int send_batch(struct remote_batch *b, int64_t *time, vv_error *err) {
    if (b->calls.len > 0) call_end(&b->calls, b->last_part);
    call_end(&b->calls, call_begin(&b->calls, (struct call){.method = CALL_BATCH_COMMIT}));
    struct reply reply = {0};
    const int status = connection_exchange(b->connection, &b->calls, &reply, err);
    if (status == 0) b->connection->has_unsynced = true;
    if (status == 0 && time) *time = reply.number;
    return reply_end(&reply, status, err);
}

int remote_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    struct remote_batch *const b = batch_of(batch);
    const int status = b->failure.code ? vv_fail_as(err, &b->failure) : send_batch(b, time, err);
    if (b->calls.capacity > PIECE_MAX_BYTES) buf_free(&b->calls);
    buf_clear(&b->calls);
    b->counted_bytes = 0;
    b->failure.code = 0;
    return status;
}

/* The daemon reads and writes the cell, so that clients do not race each other across the socket.
 */
static int change(struct varve_table *table, struct call call, struct buf *added, int64_t *number,
                  vv_error *err) {
    struct connection *const c = remote_table_of(table)->connection;
    struct reply reply = {0};
    call.table = remote_table_of(table)->number;
    const int status = connection_call(c, call, added, &reply, err);
    if (status >= 0) c->has_unsynced = true;
    if (status >= 0 && number) *number = reply.number;
    return reply_end(&reply, status, err);
}

int remote_replace(struct varve_table *table, const struct replace_request *request, int64_t *sum,
                   vv_error *err) {
    static const enum method methods[] = {CALL_SET, CALL_INCREMENT, CALL_APPEND,
                                          CALL_COMPARE_AND_SET};
    const struct call call = {.method = methods[request->kind],
                              .number = request->delta,
                              .column = *request->column,
                              .value = request->value};
    struct buf added = {0};
    if (request->expected) buf_put_sized(&added, *request->expected);
    return change(table, call, &added, sum, err);
}
