/* A cluster client's writes. A batch stays here until its commit, and is then cut into a part for
 * each node. A cell is replaced by its row's node, which both reads and writes it. */
#include "cluster/client/exactly_once.h"
#include "region/set_state.h"
#include "rpc/cell_block.h"
#include "table/batch.h"

#define MAX_BYTES_WITH_BLOBS (2 * (uint64_t)VARVE_MAX_BATCH)

enum {
    PREPARE_TIMEOUT_MS = 1500, /* For all of a batch's nodes to prepare it. */
    BYTES_PER_MS = 8 << 10,    /* A large batch gets a millisecond more for so many bytes. */
    MAX_TIMEOUT_FACTOR = 4,    /* After failed tries, the timeout grows by up to this factor. */
};

struct part {
    uint64_t node; /* First, so that parts compare as ids. */
    struct buf operations;
    VEC(uint32_t) condition_numbers;
    Wire__BatchPart message;
};

struct cluster_batch {
    const struct backend *backend;
    struct client *client;
    bool may_write_system_tables;
    bool may_use_reserve;
    struct pending_batch pending;

    struct change change; /* The rest is for the commit. */
    VEC(struct part) parts;
    VEC(Wire__BatchPart *) messages;
};

static struct cluster_batch *batch_of(struct varve_batch *batch) {
    return (struct cluster_batch *)batch;
}

int cluster_batch_new(struct varve *db, struct varve_batch **out, vv_error *err) {
    struct cluster_batch *const b = malloc(sizeof *b);
    if (!b) return vv_fail_memory(err);
    *b = (struct cluster_batch){.backend = &cluster_backend, .client = client_of(db)};
    *out = (struct varve_batch *)b;
    return 0;
}

int client_new_system_batch(struct client *c, struct varve_batch **out, vv_error *err) {
    if (cluster_batch_new(client_handle(c), out, err) < 0) return vv_error_code(err);
    batch_of(*out)->may_write_system_tables = true;
    return 0;
}

void cluster_batch_free(struct varve_batch *batch) {
    buf_free(&batch_of(batch)->pending.operations);
    free(batch);
}

void cluster_batch_add(struct varve_batch *batch, struct varve_table *table,
                       const struct operation *op) {
    struct cluster_batch *const b = batch_of(batch);
    vv_error *const failure = &b->pending.failure;
    struct varve_table *mirrored = NULL;
    if (op->kind == OP_ALLOW_RESERVE) {
        b->may_use_reserve = true; /* Every part will say so. */
        return;
    }
    if (failure->code || client_mirror_table(b->client, table, &mirrored, failure) < 0 ||
        (!b->may_write_system_tables && db_refuse_system(mirrored->schema, failure) < 0))
        return;
    const size_t bytes_before = b->pending.operations.len;
    pending_batch_add(&b->pending, mirrored->id, op);
    if (!failure->code && bytes_before + op->value.len > MAX_BYTES_WITH_BLOBS)
        vv_error_set(failure, -E2BIG, "in a cluster, a batch with its blobs has at most 128 MiB");
}

/* ---- Committing ---- */

static void free_parts(struct cluster_batch *b) {
    for (size_t i = 0; i < b->parts.len; i++) {
        buf_free(&b->parts.at[i].operations);
        VEC_FREE(&b->parts.at[i].condition_numbers);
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
        cell_block_put_operation(&part->operations, 0,
                                 &(struct operation){.kind = OP_ALLOW_RESERVE});
    return part;
}

/* Returns false if there is no memory. */
static bool cut_into_parts(struct cluster_batch *b) {
    struct cursor all = cursor_over(buf_slice(&b->pending.operations));
    for (uint32_t conditions = 0; cursor_more(&all);) {
        const vv_slice start = all.rest;
        uint32_t id = 0;
        const struct operation op = cell_block_take_operation(&all, &id);
        struct varve_table *const table = region_set_table(mirror_of(b->client), id);
        struct part *const part = part_for(b, shared_owner_of(table, op.column.row));
        if (!part ||
            (operation_is_condition(&op) && !VEC_PUSH(&part->condition_numbers, ++conditions)))
            return false;
        buf_put(&part->operations, slice_head(start, start.len - all.rest.len));
        if (part->operations.failed) return false;
    }
    VEC_SORT(&b->parts, object_compare_ids);
    return true;
}

static int route_batch(struct change *change, uint32_t tries, uint64_t *node, vv_error *err) {
    struct cluster_batch *const b = VV_CONTAINER(change, struct cluster_batch, change);
    free_parts(b);
    if (!cut_into_parts(b) || !VEC_RESERVE(&b->messages, b->parts.len)) return vv_fail_memory(err);
    for (struct part *p = b->parts.at; p < b->parts.at + b->parts.len; p++) {
        p->message = *WIRE_NEW(batch_part, .node = p->node,
                               .operations = wire_bytes(buf_slice(&p->operations)),
                               .condition_numbers = p->condition_numbers.at,
                               .n_condition_numbers = p->condition_numbers.len);
        b->messages.at[b->messages.len++] = &p->message;
    }
    Wire__Commit *const commit = change->call->commit;
    commit->parts = b->messages.at;
    commit->n_parts = b->messages.len;
    commit->timeout_ms =
        (PREPARE_TIMEOUT_MS + (uint32_t)(b->pending.operations.len / BYTES_PER_MS)) *
        VV_MIN(1 + tries / 4, MAX_TIMEOUT_FACTOR);
    *node = b->parts.at[0].node;
    return 0;
}

static int send_batch(struct cluster_batch *b, int64_t *time, vv_error *err) {
    if (b->pending.failure.code) return vv_fail_as(err, &b->pending.failure);
    Wire__Commit *const commit = WIRE_NEW(commit, .request_id = &b->change.request_id,
                                          .may_write_system_tables = b->may_write_system_tables);
    b->change = (struct change){.call = WIRE_CALL(COMMIT, .commit = commit), .route = route_batch};
    if (b->pending.operations.len > 0 && change_make_once(b->client, &b->change, err) < 0)
        return vv_error_code(err);
    if (time)
        *time = b->change.time ? b->change.time : cluster_last_commit(client_handle(b->client));
    return 0;
}

int cluster_batch_commit(struct varve_batch *batch, int64_t *time, vv_error *err) {
    struct cluster_batch *const b = batch_of(batch);
    const int status = send_batch(b, time, err);
    free_parts(b);
    pending_batch_clear(&b->pending);
    b->may_use_reserve = false;
    return status;
}

/* ---- Replacing a cell ---- */

struct replacing {
    struct change change;
    struct varve_table *mirrored;
    vv_slice row;
};

static int route_replace(struct change *change, uint32_t tries, uint64_t *node, vv_error *err) {
    (void)tries, (void)err;
    const struct replacing *const r = VV_CONTAINER(change, struct replacing, change);
    *node = shared_owner_of(r->mirrored, r->row);
    return 0;
}

int cluster_replace(struct varve_table *table, const struct replace_request *request, int64_t *sum,
                    vv_error *err) {
    const struct cluster_table *const t = cluster_table_of(table);
    if (db_refuse_system(varve_table_schema(table), err) < 0 ||
        batch_check_value(
            VV_MAX(request->value.len, request->expected ? request->expected->len : 0), err) < 0)
        return vv_error_code(err);
    Wire__Column column;
    Wire__Replace replace = wire_from_replace(request, &column);
    Wire__Call *const call = WIRE_CALL(REPLACE, .replace = &replace, .table = t->id);
    struct replacing r = {
        {call, .route = route_replace, .status_if_made = 1}, t->mirrored, request->column->row};
    replace.request_id = &r.change.request_id;
    const int status = change_make_once(t->client, &r.change, err);
    if (status >= 0 && sum) *sum = r.change.sum;
    return status;
}
