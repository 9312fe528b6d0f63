/* Random batches, and working out which of them a failure or a crash has left. */
#include <inttypes.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    MAX_CONDITIONS = 3,
    REPEATED_BLOBS = 12, /* So few that deduplication has work to do. */
};

static int64_t random_version(struct driver *d, const struct model_op *op) {
    static const int64_t extremes[] = {INT64_MIN + 1, -1, 0, INT64_MAX - 1, INT64_MAX};
    struct rng *const rng = &d->rng;
    if (rng_one_in(rng, 30)) return RNG_PICK(rng, extremes);
    if (rng_one_in(rng, 2)) return rng_between(rng, 1, 6);
    if (op->verb == MODEL_PUT && !rng_one_in(rng, 5)) return VARVE_AUTO_VERSION;
    /* What an automatic version was, or is about to be. */
    const int64_t time = rng_one_in(rng, 2) ? varve_now(d->db) : driver_past_time(d);
    return model_auto_version(&d->model, op->table, op->cell.family, time);
}

static struct model_op random_op(struct driver *d, const struct model_op *previous) {
    static const enum model_verb deletes[] = {
        MODEL_DELETE_VERSION, MODEL_DELETE_VERSION, MODEL_DELETE_VERSION, MODEL_DELETE_VERSION,
        MODEL_DELETE_COLUMN,  MODEL_DELETE_COLUMN,  MODEL_DELETE_COLUMNS, MODEL_DELETE_COLUMNS,
        MODEL_DELETE_FAMILY,  MODEL_DELETE_ROW,
    };
    struct rng *const rng = &d->rng;
    struct model_op op = {.table = driver_live_table(d)};
    op.cell = driver_live_column(d, op.table);
    if (previous && rng_one_in(rng, 2)) { /* The rules within a batch need collisions. */
        const uint32_t qualifier = op.cell.qualifier;
        op = *previous;
        if (rng_one_in(rng, 3)) op.cell.qualifier = qualifier;
    }
    op.verb = rng_one_in(rng, 4) ? RNG_PICK(rng, deletes) : MODEL_PUT;
    op.end_qualifier = rng_below(rng, MODEL_QUALIFIERS);
    op.cell.version = random_version(d, &op);
    return op;
}

static void put_bytes(struct driver *d, struct varve_batch *batch, struct model_op *op,
                      vv_slice bytes, bool is_blob) {
    const struct varve_column column = driver_column(d, &op->cell);
    op->cell.value = model_keep(&d->model, bytes, is_blob);
    (is_blob ? varve_put_blob : varve_put)(batch, d->tables[op->table], &column, op->cell.version,
                                           bytes);
}

/* Chooses the value as well. */
static void add_put(struct driver *d, struct varve_batch *batch, struct model_op *op) {
    struct varve_table *const table = d->tables[op->table];
    const struct varve_column column = driver_column(d, &op->cell);
    const struct driver_blob *const known = &RNG_PICK(&d->rng, d->blobs);
    if (known->blob.size > 0 && rng_one_in(&d->rng, 20)) {
        op->cell.value = model_keep(&d->model, slice_of(known->bytes, known->blob.size), true);
        varve_put_reference(batch, table, &column, op->cell.version, &known->blob);
        return;
    }
    const bool is_blob = rng_one_in(&d->rng, 10);
    const uint64_t seed =
        is_blob && rng_one_in(&d->rng, 2) ? rng_below(&d->rng, REPEATED_BLOBS) : rng_next(&d->rng);
    uint8_t space[DRIVER_MAX_VALUE];
    put_bytes(d, batch, op, driver_bytes_of_seed(seed, is_blob, space), is_blob);
}

static void add_op(struct driver *d, struct varve_batch *batch, struct model_op *op) {
    struct varve_table *const table = d->tables[op->table];
    const struct varve_column column = driver_column(d, &op->cell);
    switch (op->verb) {
    case MODEL_PUT:
        add_put(d, batch, op);
        break;
    case MODEL_DELETE_VERSION:
        varve_delete_version(batch, table, &column, op->cell.version);
        break;
    case MODEL_DELETE_COLUMN:
        varve_delete_column(batch, table, &column);
        break;
    case MODEL_DELETE_COLUMNS:
        varve_delete_columns(batch, table, &column,
                             keys_bytes(&d->model.qualifiers, op->end_qualifier));
        break;
    case MODEL_DELETE_FAMILY:
        varve_delete_family(batch, table, column.row, column.family);
        break;
    case MODEL_DELETE_ROW:
        varve_delete_row(batch, table, column.row);
        break;
    }
}

static struct driver_batch fill_batch(struct driver *d, struct varve_batch *batch) {
    static const uint32_t size_limits[] = {1, 3, 6, DRIVER_MAX_BATCH};
    struct driver_batch plan = {0};
    plan.len = rng_between(&d->rng, 1, RNG_PICK(&d->rng, size_limits));
    for (size_t i = 0; i < plan.len; i++) plan.ops[i] = random_op(d, i ? &plan.ops[i - 1] : NULL);
    /* A batch of nothing but empty ranges would be empty, and so get no time of its own. */
    if (plan.ops[0].end_qualifier <= plan.ops[0].cell.qualifier)
        plan.ops[0].end_qualifier = KEYS_EMPTY;
    for (size_t i = 0; i < plan.len; i++) add_op(d, batch, &plan.ops[i]);
    return plan;
}

static void add_journal_entry(struct driver *d, struct varve_batch *batch,
                              struct driver_batch *plan) {
    plan->serial = ++d->last_serial;
    plan->ops[plan->len] = (struct model_op){
        .verb = MODEL_PUT,
        .table = DRIVER_JOURNAL_TABLE,
        .cell = {.row = DRIVER_JOURNAL_ROW, .version = plan->serial},
    };
    add_op(d, batch, &plan->ops[plan->len++]);
}

void driver_record_commit(struct driver *d, const struct driver_batch *plan, int64_t time) {
    assert_true(time > driver_last_commit(d));
    assert_true(time > d->fixed);
    for (size_t i = 0; i < plan->len; i++) model_apply(&d->model, plan->ops[i], time);
    assert_true(VEC_PUSH(&d->commits, time));
    d->must_keep = time;
    d->in_doubt.len = 0; /* If one turned up later, it would change the past. */
    d->change.is_in_doubt = false;
}

/* Returns whether it holds. Most do. Half are on a column that the batch itself changes. */
static bool add_condition(struct driver *d, struct varve_batch *batch,
                          const struct driver_batch *plan) {
    struct model_op op = plan->ops[rng_below(&d->rng, plan->len)];
    if (rng_one_in(&d->rng, 2)) {
        op.table = driver_live_table(d);
        op.cell = driver_live_column(d, op.table);
    }
    const struct varve_column column = driver_column(d, &op.cell);
    struct model_cell cell = {0};
    const bool exists = model_get(&d->model, op.table, &op.cell, varve_now(d->db), &cell);
    if (rng_one_in(&d->rng, exists ? 2 : 8)) {
        const struct varve_filter filter = driver_filter_near(d, model_bytes(cell.value));
        varve_require_value(batch, d->tables[op.table], &column, &filter);
        return exists && model_passes(&filter, model_bytes(cell.value));
    }
    const int64_t others[] = {0, cell.committed + 1, driver_last_commit(d)};
    const int64_t committed = rng_one_in(&d->rng, 4) ? RNG_PICK(&d->rng, others) : cell.committed;
    varve_require_commit(batch, d->tables[op.table], &column, committed);
    return committed == cell.committed;
}

/* Frees the batch. */
static int commit(struct driver *d, struct varve_batch *batch, struct driver_batch *plan) {
    if (d->keeps_journal) add_journal_entry(d, batch, plan);
    const int64_t before = varve_now(d->db);
    int64_t time = 0;
    const int rc = varve_batch_commit(batch, &time, &test_error);
    varve_batch_free(batch);
    if (rc == -ESTALE && d->may_have_collected) {
        memset(d->blobs, 0, sizeof d->blobs);
        return rc;
    }
    if (plan->is_doomed) assert_true(rc < 0);
    if (plan->is_doomed) return rc == -ECANCELED ? 0 : rc;
    if (rc < 0) {
        assert_true(VEC_PUSH(&d->in_doubt, *plan));
        return rc;
    }
    assert_in_range(time, before, varve_last_commit(d->db));
    assert_true(varve_last_commit(d->db) <= varve_now(d->db));
    driver_record_commit(d, plan, time);
    return 0;
}

int driver_commit(struct driver *d) {
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(d->db, &batch, &test_error));
    struct driver_batch plan = fill_batch(d, batch);
    if (rng_one_in(&d->rng, 6))
        for (uint32_t left = rng_between(&d->rng, 1, MAX_CONDITIONS); left > 0; left--)
            plan.is_doomed |= !add_condition(d, batch, &plan);
    const int rc = commit(d, batch, &plan);
    return rc == -ESTALE && d->may_have_collected ? 0 : rc;
}

int driver_commit_journal(struct driver *d) {
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(d->db, &batch, &test_error));
    memset(d->blobs, 0, sizeof d->blobs); /* The entry must not refer to a stale one. */
    return commit(d, batch, &(struct driver_batch){0});
}

int driver_commit_secret(struct driver *d, const char *secret) {
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(d->db, &batch, &test_error));
    struct driver_batch plan = {.len = 2};
    for (uint32_t i = 0; i < plan.len; i++) {
        plan.ops[i] = (struct model_op){
            .table = DRIVER_JOURNAL_TABLE,
            .cell = {.row = DRIVER_SECRET_ROW, .qualifier = i, .version = VARVE_AUTO_VERSION}};
        put_bytes(d, batch, &plan.ops[i], slice_of_string(secret), i == 1);
    }
    memset(d->blobs, 0, sizeof d->blobs); /* The journal's entry must not refer to a stale one. */
    return commit(d, batch, &plan);
}

int driver_settle(struct driver *d) {
    if (!d->keeps_journal) return driver_settle_change(d);
    const struct varve_column column = {.row = keys_bytes(&d->model.rows, DRIVER_JOURNAL_ROW)};
    struct varve_cell *cell = NULL;
    const int found =
        varve_get(d->tables[DRIVER_JOURNAL_TABLE], &column, VARVE_PRESENT, &cell, &test_error);
    if (found < 0) return found;
    const int64_t serial = found ? cell->version : 0;
    const int64_t time = found ? cell->committed : 0;
    varve_cell_free(cell);

    for (size_t i = 0; i < d->in_doubt.len; i++)
        if (d->in_doubt.at[i].serial == serial) driver_record_commit(d, &d->in_doubt.at[i], time);
    while (driver_last_commit(d) > time) {
        if (driver_last_commit(d) <= d->must_keep)
            test_fail("history ends at %" PRId64 ": the batch of %" PRId64 " is lost", time,
                      driver_last_commit(d));
        d->commits.len--;
    }
    assert_int_equal(time, driver_last_commit(d));
    model_rewind(&d->model, time);
    d->must_keep = time;
    d->durable = VV_MIN(d->durable, time);
    const int rc = driver_settle_change(d);
    return rc < 0 ? rc : driver_settle_erasure(d);
}
