#include "tests/table/store_rig.h"

#include <stdlib.h>

#include "table/fsck.h"
#include "table/guarded_calls.h"
#include "tests/support/rng.h"

void store_rig_open(struct store_rig *t) {
    static const struct varve_family family = {.name = "f"};
    static const struct varve_schema schema = {.name = "t", .families = &family, .family_count = 1};
    assert_ok(embedded_open(t->env, &t->options, t->work, &t->db, &test_error));
    assert_ok(varve_table_ensure(t->db, &schema, &t->table, &test_error));
    assert_ok(varve_batch_new(t->db, &t->batch, &test_error));
}

static int release(struct store_rig *t) {
    varve_batch_free(t->batch);
    const int rc = varve_close(t->db, &test_error);
    t->batch = NULL;
    t->db = NULL;
    return rc;
}

void store_rig_close(struct store_rig *t) {
    assert_ok(release(t));
}

void store_rig_reopen(struct store_rig *t) {
    store_rig_close(t);
    store_rig_open(t);
}

void store_rig_encrypt(struct store_rig *t, uint64_t seed) {
    store_rig_close(t);
    mem_env_free(t->env);
    t->env = mem_env_new(seed);
    t->options.secret = slice_of_string("secret");
    t->options.secret_cost = 2;
    store_rig_open(t);
}

void store_rig_cut_power(struct store_rig *t) {
    mem_env_halt(t->env);
    (void)release(t);
    mem_env_reboot(t->env, MEM_LOSE_ALL);
}

int store_rig_setup(void **state) {
    struct store_rig *const t = test_alloc(sizeof *t);
    *state = t;
    t->env = mem_env_new(1);
    t->options.mode = VARVE_OPEN_OR_CREATE;
    t->work = EMBEDDED_INLINE;
    store_rig_open(t);
    return 0;
}

int store_rig_teardown(void **state) {
    struct store_rig *const t = *state;
    store_rig_close(t);
    mem_env_free(t->env);
    free(t);
    return 0;
}

int64_t store_rig_commit(struct store_rig *t) {
    int64_t time = 0;
    assert_ok(varve_batch_commit(t->batch, &time, &test_error));
    return time;
}

struct varve_status store_rig_status(struct store_rig *t) {
    struct varve_status status;
    assert_ok(varve_status(t->db, &status, &test_error));
    return status;
}

struct varve_column column_in(const char *row) {
    return (struct varve_column){slice_of_string(row), 0, slice_of_string("q")};
}

int64_t store_rig_put(struct store_rig *t, const char *row, const char *value) {
    const struct varve_column column = column_in(row);
    varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of_string(value));
    return store_rig_commit(t);
}

void assert_row_holds(struct store_rig *t, const char *row, int64_t as_of, const char *value) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    const int found = assert_ok(varve_get(t->table, &column, as_of, &cell, &test_error));
    assert_int_equal(found, value != NULL);
    if (value) assert_slice_equal(cell->value, slice_of_string(value));
    varve_cell_free(cell);
}

static uint8_t *bytes_of_seed(uint64_t seed, uint32_t size) {
    uint8_t *const bytes = test_alloc(size);
    struct rng rng = rng_fork(&(struct rng){seed});
    rng_fill(&rng, bytes, size);
    return bytes;
}

int64_t store_rig_put_blob(struct store_rig *t, const char *row, uint64_t seed, uint32_t size) {
    const struct varve_column column = column_in(row);
    uint8_t *const bytes = bytes_of_seed(seed, size);
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(bytes, size));
    free(bytes);
    return store_rig_commit(t);
}

struct varve_blob assert_row_holds_blob(struct store_rig *t, const char *row, int64_t as_of,
                                        uint64_t seed) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_true(assert_ok(varve_get(t->table, &column, as_of, &cell, &test_error)) == 1);
    assert_true(cell->is_blob);
    const struct varve_blob blob = cell->blob;
    varve_cell_free(cell);
    uint8_t *const wanted = bytes_of_seed(seed, blob.size);
    uint8_t *const got = test_alloc(blob.size);
    assert_ok(varve_blob_read(t->db, &blob, 0, blob.size, got, &test_error));
    assert_slice_equal(slice_of(got, blob.size), slice_of(wanted, blob.size));
    free(wanted);
    free(got);
    return blob;
}

void store_rig_retain(struct store_rig *t, const char *policy) {
    struct varve_retention parsed;
    assert_ok(varve_retention_parse(policy, &parsed, &(int64_t){0}, &test_error));
    assert_ok(guarded_retention_set(&authority_full, t->db, NULL, &parsed, NULL, &test_error));
}

uint64_t store_rig_gc(struct store_rig *t) {
    uint64_t freed = 0;
    assert_ok(varve_gc(t->db, &freed, &test_error));
    return freed;
}

bool store_rig_can_read(struct store_rig *t, int64_t time) {
    return varve_readable_before(t->db, t->table, time) == time;
}

void assert_refused(int rc, const char *words) {
    if (rc != -EINVAL && rc != -E2BIG && rc != -ENAMETOOLONG)
        test_fail("wanted a refusal about \"%s\", got %d: %s", words, rc, rc ? test_error.msg : "");
    assert_fails_saying(rc, rc, words);
}

static int fail_on_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context;
    return vv_fail(err, -EBADMSG, "%s: %s", finding->file, finding->message);
}

void assert_store_is_clean(struct varve *db) {
    assert_ok(fsck_check(db, &(struct reporter){fail_on_finding, NULL}, &test_error));
}

size_t count_cells(struct varve_table *table, const struct varve_query *query) {
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(table, query, &scan, &test_error));
    size_t count = 0;
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error));) count++;
    varve_scan_close(scan);
    return count;
}
