/* Random calls that read a column and replace it. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "tests/support/test.h"
#include "tests/table/model/driver.h"

struct update {
    struct varve_table *table;
    struct varve_column column;
    bool has_old;
    vv_slice old;
    struct buf new;
};

/* Each of the four returns 1 if it has replaced the value with u->new. */

static int set(struct driver *d, struct update *u) {
    uint8_t space[DRIVER_MAX_VALUE];
    buf_put(&u->new, driver_random_value(d, space));
    const int rc = varve_set(u->table, &u->column, buf_slice(&u->new), &test_error);
    return rc < 0 ? rc : 1;
}

static int append(struct driver *d, struct update *u) {
    uint8_t space[DRIVER_MAX_VALUE];
    const vv_slice suffix = driver_random_value(d, space);
    buf_put(&u->new, u->old);
    buf_put(&u->new, suffix);
    const int rc = varve_append(u->table, &u->column, suffix, &test_error);
    return rc < 0 ? rc : 1;
}

static int compare_and_set(struct driver *d, struct update *u) {
    uint8_t space[DRIVER_MAX_VALUE];
    buf_put(&u->new, driver_random_value(d, space));
    const vv_slice expected = driver_value_near(d, u->old);
    const bool expects_none = rng_one_in(&d->rng, 3);
    const int rc = varve_compare_and_set(u->table, &u->column, expects_none ? NULL : &expected,
                                         buf_slice(&u->new), &test_error);
    if (rc >= 0)
        assert_int_equal(rc,
                         expects_none ? !u->has_old : u->has_old && slice_equal(expected, u->old));
    return rc;
}

static bool parse_counter(vv_slice value, int64_t *count) {
    while (value.len > 0 && isspace(value.ptr[value.len - 1])) value.len--;
    char *const text = test_alloc(value.len + 1);
    if (value.len > 0) memcpy(text, value.ptr, value.len);
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    const bool is_counter = errno == 0 && end > text && end == text + value.len;
    free(text);
    return is_counter;
}

static int increment(struct driver *d, struct update *u) {
    static const int64_t deltas[] = {1, 1, 1, 0, -1, -7, 1000000007, INT64_MAX, INT64_MIN};
    const int64_t delta = RNG_PICK(&d->rng, deltas);
    int64_t wanted = 0;
    int refusal = u->has_old && !parse_counter(u->old, &wanted) ? -EDOM : 0;
    if (!refusal && __builtin_add_overflow(wanted, delta, &wanted)) refusal = -EOVERFLOW;
    int64_t sum = 0;
    const int rc = varve_increment(u->table, &u->column, delta, &sum, &test_error);
    if (refusal) assert_fails(rc, refusal);
    if (rc < 0) return refusal ? 0 : rc;
    assert_int_equal(sum, wanted);
    char text[32];
    (void)snprintf(text, sizeof text, "%" PRId64, wanted);
    buf_put(&u->new, slice_of_string(text));
    return 1;
}

/* The call does not tell its time, but a get is sure to see its cell. */
static int record_update(struct driver *d, struct model_op op, const struct update *u) {
    struct varve_cell *cell = NULL;
    const int found = varve_get(u->table, &u->column, VARVE_PRESENT, &cell, &test_error);
    if (found < 0) return found;
    assert_true(found == 1);
    const int64_t time = cell->committed;
    const bool is_blob = cell->is_blob;
    varve_cell_free(cell);
    const int64_t automatic = model_auto_version(&d->model, op.table, op.cell.family, time);
    op.cell.version = u->has_old ? VV_MAX(op.cell.version, automatic) : automatic;
    op.cell.value = model_keep(&d->model, buf_slice(&u->new), is_blob);
    driver_record_commit(d, &(struct driver_batch){.len = 1, .ops = {op}}, time);
    if (!d->keeps_journal) return 0;
    /* It has no entry in the journal, which could not tell whether a power cut had kept it. */
    const int rc = driver_commit_journal(d);
    return rc < 0 ? rc : driver_sync(d);
}

int driver_update(struct driver *d) {
    static int (*const calls[])(struct driver * d, struct update * u) = {
        set, append, compare_and_set, compare_and_set, increment, increment};
    struct model_op op = {.verb = MODEL_PUT, .table = driver_live_table(d)};
    op.cell = driver_live_column(d, op.table);
    struct update u = {.table = d->tables[op.table], .column = driver_column(d, &op.cell)};
    u.has_old = model_get(&d->model, op.table, &op.cell, varve_now(d->db), &op.cell);
    u.old = model_bytes(op.cell.value);
    int rc = RNG_PICK(&d->rng, calls)(d, &u);
    if (rc == 1) rc = record_update(d, op, &u);
    buf_free(&u.new);
    return rc;
}
