/* A client's batches. One stays here until its commit, and is then cut into a part for each server.
 */
#include "cluster/client/once.h"
#include "region/set_state.h"
#include "rpc/sent_batch.h"

#define MAX_BYTES_WITH_BLOBS (2 * (uint64_t)VARVE_MAX_BATCH)

enum {
    PATIENCE_MS = 1500,   /* For the servers of a batch to prepare it, */
    BYTES_A_MS = 8 << 10, /* and more for a large one, */
    MOST_PATIENCE_IN = 4, /* and up to so many times that after tries that failed. */
};

struct part {
    uint64_t node; /* First, so that these compare as ids. */
    struct buf operations;
    VEC(uint32_t) conditions;
    Cluster__Part message;
};

struct cluster_batch {
    const struct backend *backend;
    struct client *client;
    bool is_own;
    struct buf operations;
    bool may_use_reserve;
    uint64_t counted_bytes;
    vv_error failure; /* Its code is 0 until there is one. */

    struct change change; /* The rest is for the commit. */
    VEC(struct part) parts;
    VEC(Cluster__Part *) messages;
};

static struct cluster_batch *batch_of(struct varve_batch *batch) {
    return (struct cluster_batch *)batch;
}

static int check_sizes(struct cluster_batch *b, const struct operation *op, vv_error *err) {
    if (sent_check_sizes(&b->counted_bytes, op, err) < 0) return vv_error_code(err);
    if (b->operations.len + op->value.len <= MAX_BYTES_WITH_BLOBS) return 0;
    return vv_fail(err, -E2BIG, "in a cluster, a batch with its blobs has at most 128 MiB");
}

void cluster_batch_add(struct varve_batch *batch, struct varve_table *table,
                       const struct operation *given) {
    struct operation op = *given;
    struct cluster_batch *const b = batch_of(batch);
    if (op.kind == OP_ALLOW_RESERVE) {
        b->may_use_reserve = true;
        return;
    }
    struct varve_table *mirrored = NULL;
    if (b->failure.code || client_mirror_table(b->client, table, &mirrored, &b->failure) < 0 ||
        (!b->is_own && db_refuse_system(mirrored->schema, &b->failure) < 0) ||
        check_sizes(b, &op, &b->failure) < 0)
        return;
    code_operation(WRITER(&b->operations), &(uint32_t){mirrored->id}, &op);
}

int cluster_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    struct cluster_batch *const b = malloc(sizeof *b);
    if (!b) return vv_fail_memory(err);
    *b = (struct cluster_batch){&cluster_backend, .client = client_of(db)};
    *out = (struct varve_batch *)b;
    return 0;
}

int client_new_system_batch(struct client *c, struct varve_batch **out, vv_error *err) {
    if (cluster_batch_new(client_handle(c), out, err) < 0) return vv_error_code(err);
    batch_of(*out)->is_own = true;
    return 0;
}

void cluster_batch_free(struct varve_batch *batch) {
    buf_free(&batch_of(batch)->operations);
    free(batch);
}

/* ---- Committing ---- */

static void free_parts(struct cluster_batch *b) {
    for (size_t i = 0; i < b->parts.len; i++) {
        buf_free(&b->parts.at[i].operations);
        VEC_FREE(&b->parts.at[i].conditions);
    }
    VEC_FREE(&b->parts);
    VEC_FREE(&b->messages);
}

/* NULL if there is no memory. */
static struct part *part_for(struct cluster_batch *b, uint64_t node) {
    for (size_t i = 0; i < b->parts.len; i++)
        if (b->parts.at[i].node == node) return &b->parts.at[i];
    if (!VEC_PUSH(&b->parts, (struct part){.node = node})) return NULL;
    struct part *const part = &b->parts.at[b->parts.len - 1];
    if (b->may_use_reserve)
        code_operation(WRITER(&part->operations), &(uint32_t){0},
                       &(struct operation){.kind = OP_ALLOW_RESERVE});
    return part;
}

static bool cut_into_parts(struct cluster_batch *b) {
    struct coder all = {.in = cursor_over(buf_slice(&b->operations))};
    for (uint32_t conditions = 0; cursor_more(&all.in);) {
        const vv_slice start = all.in.rest;
        struct operation op = {0};
        uint32_t id = 0;
        code_operation(&all, &id, &op);
        struct varve_table *const table = region_set_table(mirror_of(b->client), id);
        struct part *const part = part_for(b, shared_owner_of(table, op.column.row));
        if (!part || (operation_is_condition(&op) && !VEC_PUSH(&part->conditions, ++conditions)))
            return false;
        buf_put(&part->operations, slice_head(start, start.len - all.in.rest.len));
        if (part->operations.failed) return false;
    }
    VEC_SORT(&b->parts, object_compare_ids);
    return true;
}

static int route(struct change *change, uint32_t tries, Cluster__Call *call, uint64_t *node,
                 vv_error *err) {
    struct cluster_batch *const b = VV_CONTAINER(change, struct cluster_batch, change);
    free_parts(b);
    if (!cut_into_parts(b) || !VEC_RESERVE(&b->messages, b->parts.len)) return vv_fail_memory(err);
    for (struct part *p = b->parts.at; p < b->parts.at + b->parts.len; p++) {
        cluster__part__init(&p->message);
        p->message.node = p->node;
        p->message.operations = wire_bytes(buf_slice(&p->operations));
        p->message.conditions = p->conditions.at;
        p->message.n_conditions = p->conditions.len;
        b->messages.at[b->messages.len++] = &p->message;
    }
    call->method = CLUSTER__METHOD__COMMIT;
    call->parts = b->messages.at;
    call->n_parts = b->messages.len;
    call->is_own = b->is_own;
    call->patience_ms = (PATIENCE_MS + (uint32_t)(b->operations.len / BYTES_A_MS)) *
                        VV_MIN(1 + tries / 4, MOST_PATIENCE_IN);
    *node = b->parts.at[0].node;
    return 0;
}

static int commit(struct cluster_batch *b, int64_t *time, vv_error *err) {
    if (b->failure.code) return vv_fail_as(err, &b->failure);
    b->change = (struct change){.route = route};
    if (buf_check(&b->operations, err) < 0 ||
        (b->operations.len > 0 && once_make(b->client, &b->change, err) < 0))
        return vv_error_code(err);
    if (time)
        *time = b->change.time ? b->change.time : cluster_last_commit(client_handle(b->client));
    return 0;
}

int cluster_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    struct cluster_batch *const b = batch_of(batch);
    const int status = commit(b, time, err);
    free_parts(b);
    if (b->operations.capacity > PIECE_MAX_BYTES) buf_free(&b->operations);
    buf_clear(&b->operations);
    b->counted_bytes = 0;
    b->may_use_reserve = false;
    b->failure.code = 0;
    return status;
}
