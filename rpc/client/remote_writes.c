/* Writes through a mount. A batch stays here until its commit, so that a client which takes its
 * time costs the daemon nothing. */
#include "rpc/cell_block.h"
#include "rpc/client/connection.h"
#include "table/batch.h"

struct remote_batch {
    const struct backend *backend;
    struct connection *connection;
    struct buf frames;            /* The parts that are full, as calls. */
    struct pending_batch pending; /* The last part, which travels with the commit. */
};

static struct remote_batch *batch_of(struct varve_batch *batch) {
    return (struct remote_batch *)batch;
}

int remote_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    struct remote_batch *const b = malloc(sizeof *b);
    if (!b) return vv_fail_memory(err);
    *b = (struct remote_batch){.backend = &remote_backend, .connection = connection_of(db)};
    *out = (struct varve_batch *)b;
    return 0;
}

void remote_batch_free(struct varve_batch *batch) {
    buf_free(&batch_of(batch)->frames);
    buf_free(&batch_of(batch)->pending.operations);
    free(batch);
}

static Wire__BatchPart last_part(const struct remote_batch *b) {
    return *WIRE_NEW(batch_part, .operations = wire_bytes(buf_slice(&b->pending.operations)));
}

void remote_batch_add(struct varve_batch *batch, struct varve_table *table,
                      const struct operation *op) {
    struct remote_batch *const b = batch_of(batch);
    vv_error *const failure = &b->pending.failure;
    uint32_t number = 0;
    if (failure->code || connection_number_table(b->connection, table, &number, failure) < 0)
        return;
    if (b->pending.operations.len >= CELL_BLOCK_BYTES) {
        Wire__BatchPart part = last_part(b);
        (void)connection_encode(WIRE_CALL(BATCH_PART, .batch_part = &part), &b->frames, failure);
        buf_clear(&b->pending.operations);
    }
    pending_batch_add(&b->pending, number, op);
}

static int send_batch(struct remote_batch *b, int64_t *time, vv_error *err) {
    if (b->pending.failure.code) return vv_fail_as(err, &b->pending.failure);
    Wire__BatchPart part = last_part(b);
    Wire__Commit *const commit =
        WIRE_NEW(commit, .parts = &(Wire__BatchPart *){&part}, .n_parts = 1);
    if (connection_encode(WIRE_CALL(COMMIT, .commit = commit), &b->frames, err) < 0)
        return vv_error_code(err);
    Wire__Answer *answer = NULL;
    const int status = connection_exchange(b->connection, buf_slice(&b->frames), &answer, err);
    if (status == 0) b->connection->has_unsynced = true;
    if (status == 0 && time) *time = answer->commit_time;
    wire_answer_free(answer);
    return status;
}

int remote_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    struct remote_batch *const b = batch_of(batch);
    const int status = send_batch(b, time, err);
    if (b->frames.capacity > CELL_BLOCK_BYTES) buf_free(&b->frames);
    buf_clear(&b->frames);
    pending_batch_clear(&b->pending);
    return status;
}

/* The daemon both reads and writes the cell, so that clients do not race across the socket. */
int remote_replace(struct varve_table *table, const struct replace_request *request, int64_t *sum,
                   vv_error *err) {
    if (batch_check_value(request->value.len, err) < 0) return vv_error_code(err);
    Wire__Column column;
    Wire__Replace replace = wire_from_replace(request, &column);
    Wire__Answer *answer = NULL;
    const int status =
        remote_table_call(table, WIRE_CALL(REPLACE, .replace = &replace), &answer, err);
    if (status >= 0) remote_table_of(table)->connection->has_unsynced = true;
    if (status >= 0 && sum) *sum = answer->sum;
    wire_answer_free(answer);
    return status;
}
