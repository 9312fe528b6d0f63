/* What a clone shows counts as live: for measuring, for the size limit and for deltas. */
#include "region/space.h"
#include "table/clone_sizes.h"
#include "table/db.h"
#include "table/inspect_packs.h"
#include "table/system_tables.h"
#include "tests/support/rng.h"
#include "tests/table/clone_maintenance/clone_rig.h"

#define A "varve.a"
#define B "varve.b"
#define C "varve.c"

/* To the nearest blob. */
static uint64_t in_blobs(uint64_t bytes) {
    return (bytes + BLOB_BYTES / 2) / BLOB_BYTES;
}

static void assert_space(struct store_rig *t, uint64_t live, uint64_t history, uint64_t garbage) {
    struct space space;
    assert_ok(system_measure_space(t->db, &space, &test_error));
    assert_false(space.is_estimate);
    assert_int_equal(in_blobs(space.live_logical_bytes), live);
    assert_int_equal(in_blobs(space.history_bytes), history);
    assert_int_equal(in_blobs(space.garbage_bytes), garbage);
}

static void test_inherited_cells_are_live_wherever_they_lie(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(on(t, MAIN), "row", 1, BLOB_BYTES);
    const int64_t time = store_rig_put_blob(t, "row", 2, BLOB_BYTES);
    store_rig_put_blob(t, "row", 3, BLOB_BYTES);
    assert_space(t, 1, 2, 0);
    clone_table(t, MAIN, A, time);
    assert_space(t, 2, 1, 0);
    assert_ok(varve_flush(t->db, &test_error));
    assert_space(t, 2, 1, 0);

    store_rig_put_blob(on(t, A), "own", 4, BLOB_BYTES);
    clone_table(t, A, B, VARVE_PRESENT);
    store_rig_put_blob(on(t, A), "own", 5, BLOB_BYTES);
    store_rig_put_blob(t, "own", 6, BLOB_BYTES);
    assert_space(t, 4, 2, 0);
    destroy_table(t, A);
    assert_space(t, 3, 1, 2);
}

static int keep_holding(void *out, const char *name, int64_t time, uint64_t bytes) {
    (void)name, (void)time;
    *(uint64_t *)out = bytes;
    return 0;
}

static void test_no_policy_or_snapshot_is_said_to_free_what_a_fork_holds(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(t, "row", 1, BLOB_BYTES);
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    store_rig_put_blob(t, "row", 2, BLOB_BYTES);
    int64_t time = 0;
    assert_int_equal(varve_snapshot_find(t->db, "s", &time, &test_error), 1);
    clone_table(t, "t", "copy", time);
    store_rig_put_blob(t, "row", 3, BLOB_BYTES);
    mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
    assert_ok(varve_retention_set(t->db, NULL, &(struct varve_policy){0}, &test_error));

    uint64_t bytes = BLOB_BYTES;
    assert_ok(varve_snapshot_holdings(t->db, keep_holding, &bytes, &test_error));
    assert_int_equal(bytes, 0);
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
    assert_ok(varve_gc_estimate(t->db, NULL, &bytes, &test_error));
    assert_int_equal(in_blobs(bytes), 1);
    assert_int_equal(in_blobs(store_rig_gc(t)), 1);
}

static void test_max_evicts_all_history_but_what_clones_show(void **state) {
    struct store_rig *const t = *state;
    for (uint64_t i = 0; i < 8; i++) {
        store_rig_put_blob(t, "row", i, BLOB_BYTES);
        if (i == 2) clone_table(t, "t", "copy", VARVE_PRESENT);
        mem_env_pass_time(t->env, 2 * VV_NS_PER_DAY);
    }
    store_rig_put(t, "tick", "");
    const struct varve_policy policy = {.all_ns = VARVE_FOREVER, .max_bytes = 1};
    assert_ok(varve_retention_set(t->db, NULL, &policy, &test_error));
    (void)store_rig_gc(t);
    assert_int_equal(in_blobs(mem_env_stored_bytes(t->env)), 2);
    (void)assert_row_holds_blob(on(t, "copy"), "row", VARVE_PRESENT, 2);
}

/* ---- Each clone's sizes ---- */

struct sizes {
    const char *table;
    struct clone_size found;
};

static int keep_size(void *context, const struct clone_size *size) {
    struct sizes *const s = context;
    if (strcmp(size->table, s->table) == 0) s->found = *size;
    return 0;
}

static void assert_sizes(struct store_rig *t, const char *table, uint64_t changed,
                         uint64_t exclusive) {
    struct sizes s = {.table = table};
    assert_ok(clone_sizes_visit(t->db, keep_size, &s, &test_error));
    assert_non_null(s.found.table);
    assert_int_equal(in_blobs(s.found.changed_bytes), changed);
    assert_int_equal(in_blobs(s.found.exclusive_bytes), exclusive);
}

static void assert_destroying_frees(struct store_rig *t, const char *table, uint64_t blobs) {
    const uint64_t before = mem_env_stored_bytes(t->env);
    destroy_table(t, table);
    forget_history(t);
    assert_int_equal(in_blobs(before + BLOB_BYTES - mem_env_stored_bytes(t->env)), 1 + blobs);
}

static void test_exclusive_bytes_are_what_destroying_frees(void **state) {
    struct store_rig *const t = *state;
    store_rig_put_blob(on(t, MAIN), "shared", 1, BLOB_BYTES);
    store_rig_put_blob(t, "old", 2, BLOB_BYTES);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    delete_row(on(t, MAIN), "old");
    clone_table(t, MAIN, C, VARVE_PRESENT);
    delete_row(on(t, MAIN), "shared");
    store_rig_put_blob(t, "present", 3, BLOB_BYTES);
    store_rig_put_blob(on(t, A), "copied", 3, BLOB_BYTES);
    store_rig_put_blob(t, "own", 4, BLOB_BYTES);
    store_rig_put_blob(t, "own", 5, BLOB_BYTES);
    assert_sizes(t, A, 2, 2);
    assert_sizes(t, C, 0, 0);
    forget_history(t);
    assert_sizes(t, A, 2, 2); /* Its past has gone, and it alone holds "old". */

    clone_table(t, A, B, VARVE_PRESENT);
    store_rig_put_blob(on(t, A), "later", 6, BLOB_BYTES);
    assert_sizes(t, A, 3, 1);
    assert_sizes(t, B, 0, 0);
    assert_destroying_frees(t, A, 1);
    assert_sizes(t, B, 0, 2);
    assert_destroying_frees(t, B, 2);
    assert_sizes(t, C, 0, 1);
    assert_destroying_frees(t, C, 1);
}

/* ---- Deltas ---- */

static int64_t put_edition(struct store_rig *t, uint8_t edition) {
    static uint8_t bytes[BLOB_BYTES];
    const struct varve_column column = column_in("row");
    rng_fill(&(struct rng){1}, bytes, sizeof bytes);
    bytes[0] = edition;
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(bytes, sizeof bytes));
    const int64_t time = store_rig_commit(t);
    mem_env_pass_time(t->env, 2 * VV_NS_PER_MINUTE);
    return time;
}

static bool is_delta(struct store_rig *t, int64_t as_of) {
    const struct varve_column column = column_in("row");
    struct varve_cell *cell = NULL;
    struct pack_record record = {0};
    assert_true(assert_ok(varve_get(t->table, &column, as_of, &cell, &test_error)) == 1);
    assert_int_equal(assert_ok(inspect_blob(t->db, &cell->blob, &record, &test_error)), 1);
    varve_cell_free(cell);
    return record.level > 0;
}

static void test_blob_is_whole_for_as_long_as_a_clone_shows_it(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = put_edition(on(t, MAIN), 1);
    const int64_t second = put_edition(t, 2);
    clone_table(t, MAIN, A, VARVE_PRESENT);
    put_edition(t, 3);
    (void)store_rig_gc(t);
    assert_true(is_delta(t, first));
    assert_false(is_delta(t, second));

    clone_table(t, MAIN, B, first);
    /* As in the background, where the collector looks only at what is new. */
    assert_true(t->db->collector.gc.is_requested);
    assert_int_equal(gc_run_if_due(&t->db->collector.gc, 0, &test_error), 1);
    assert_false(is_delta(on(t, B), VARVE_PRESENT));

    destroy_table(t, A);
    (void)store_rig_gc(t);
    assert_true(is_delta(on(t, MAIN), second));
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_inherited_cells_are_live_wherever_they_lie),
        STORE_TEST(test_no_policy_or_snapshot_is_said_to_free_what_a_fork_holds),
        STORE_TEST(test_max_evicts_all_history_but_what_clones_show),
        STORE_TEST(test_exclusive_bytes_are_what_destroying_frees),
        STORE_TEST(test_blob_is_whole_for_as_long_as_a_clone_shows_it),
    };
    return RUN_TESTS(tests);
}
