/* Coincidences that random tests meet too seldom. */
#include "tests/table/store_rig.h"

static void put_in_both_regions(struct store_rig *t, const char *value) {
    const struct varve_column first = column_in("a");
    varve_put(t->batch, t->table, &first, VARVE_AUTO_VERSION, slice_of_string(value));
    store_rig_put(t, "z", value);
}

static void commit_late(void *rig) {
    put_in_both_regions(rig, "late");
}

static bool holds_late(struct store_rig *t, const char *row) {
    const struct varve_column column = column_in(row);
    struct varve_cell *cell = NULL;
    assert_int_equal(assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error)), 1);
    const bool is_late = slice_equal(cell->value, slice_of_string("late"));
    varve_cell_free(cell);
    return is_late;
}

static void test_batch_that_slips_in_as_a_flush_begins_is_kept_whole_or_not_at_all(void **state) {
    enum {
        FIRST_CALL_AFTER_THE_RACE = 3 /* The flush syncs the log, and the commit appends to it. */
    };
    struct store_rig *const t = *state;
    assert_ok(varve_split(t->table, slice_of_string("m"), &test_error));
    bool struck = true;
    for (uint64_t call = FIRST_CALL_AFTER_THE_RACE; struck; call++) {
        assert_ok(varve_compact(t->table, &test_error)); /* Every round makes the same calls. */
        put_in_both_regions(t, "early");
        mem_env_once_durable(t->env, ".log", commit_late, t);
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        (void)varve_flush(t->db, &test_error);
        struck = mem_env_disarm(t->env);
        store_rig_cut_power(t);
        store_rig_open(t);
        assert_int_equal(holds_late(t, "a"), holds_late(t, "z"));
    }
    assert_true(holds_late(t, "a"));
}

/* On a new disk. Returns the time of the commit. */
static int64_t fill_a_region_that_must_split(struct store_rig *t, uint64_t seed) {
    static const uint8_t block[20 << 10];
    static const char *const rows[] = {"a", "m", "z"};
    store_rig_close(t);
    mem_env_free(t->env);
    t->env = mem_env_new(seed);
    t->options.compress_level = VARVE_NO_COMPRESSION;
    t->options.region_bytes = 2 * sizeof block;
    store_rig_open(t);
    for (size_t i = 0; i < VV_COUNT(rows); i++) {
        const struct varve_column column = column_in(rows[i]);
        varve_put(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of(block, sizeof block));
    }
    const int64_t time = store_rig_commit(t);
    assert_ok(varve_sync(t->db, &test_error));
    return time;
}

/* Trimming the log can fail and yet last. Only the root then knows the time of the last commit, and
 * a split moves the clock on, so that the close saves the root once more. */
static void test_last_commit_outlasts_a_close_that_splits_whichever_call_fails(void **state) {
    enum {
        TRIES_PER_CALL = 8
    };
    struct store_rig *const t = *state;
    bool struck = true;
    for (uint64_t i = 0; struck; i++) {
        const int64_t time = fill_a_region_that_must_split(t, i);
        mem_env_fail_call(t->env, 1 + i / TRIES_PER_CALL, MEM_FAULT_EIO);
        store_rig_close(t);
        struck = mem_env_disarm(t->env);
        store_rig_open(t);
        assert_int_equal(varve_last_commit(t->db), time);
    }
    assert_true(store_rig_status(t).regions > store_rig_status(t).tables);
}

static void put_the_same_blob(void *rig) {
    struct store_rig *const t = rig;
    const struct varve_column column = column_in("row");
    varve_put_blob(t->batch, t->table, &column, VARVE_AUTO_VERSION, slice_of_string("same"));
}

/* The sweep indexes the pack just before it removes it. */
static void test_blob_that_is_put_again_once_condemned_is_stored_again(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:0");
    put_the_same_blob(t);
    store_rig_commit(t);
    store_rig_put(t, "row", "no blob");
    mem_env_once_durable(t->env, ".index", put_the_same_blob, t);
    (void)store_rig_gc(t);
    store_rig_commit(t);
    const struct varve_column column = column_in("row");
    struct varve_cell *cell = NULL;
    assert_true(assert_ok(varve_get(t->table, &column, VARVE_PRESENT, &cell, &test_error)) == 1);
    char bytes[sizeof "same"] = {0};
    assert_ok(varve_blob_read(t->db, &cell->blob, 0, sizeof bytes - 1, bytes, &test_error));
    assert_string_equal(bytes, "same");
    varve_cell_free(cell);
}

static void put_and_flush(struct store_rig *t, const char *row, int64_t version, size_t size) {
    static const uint8_t filler[200 << 10];
    const struct varve_column column = column_in(row);
    varve_put(t->batch, t->table, &column, version, slice_of(filler, size));
    store_rig_commit(t);
    assert_ok(varve_flush(t->db, &test_error));
}

/* The put that pushed it out has expired, and is in the last of four like files. The first three
 * come from the other region, and are newer than the one that follows. */
static void test_version_that_was_pushed_out_stays_so_when_regions_merge(void **state) {
    const struct varve_family family = {.name = "f", .ttl_ns = VV_NS_PER_HOUR, .block_bytes = 256};
    const struct varve_schema schema = {.name = "brief", .families = &family, .family_count = 1};
    struct store_rig *const t = *state;
    t->options.region_bytes = 4 * VV_KIB;
    t->options.compress_level = VARVE_NO_COMPRESSION;
    store_rig_reopen(t);
    assert_ok(varve_table_create(t->db, &schema, &t->table, &test_error));
    put_and_flush(t, "a", 1, 100 << 10);
    put_and_flush(t, "z", 2, 200 << 10);
    mem_env_pass_time(t->env, 40 * VV_NS_PER_MINUTE);
    put_and_flush(t, "z", 1, 1);
    mem_env_pass_time(t->env, 40 * VV_NS_PER_MINUTE);
    put_and_flush(t, "a", 2, 1);
    put_and_flush(t, "a", 3, 1);
    assert_int_equal(store_rig_status(t).regions, store_rig_status(t).tables + 1);

    t->options.region_bytes = 64 * VV_MIB;
    store_rig_reopen(t);
    assert_ok(varve_table_find(t->db, "brief", &t->table, &test_error));
    assert_ok(varve_flush(t->db, &test_error));
    store_rig_put(t, "m", "does the upkeep");
    assert_int_equal(store_rig_status(t).regions, store_rig_status(t).tables);
    assert_row_holds(t, "z", VARVE_PRESENT, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_batch_that_slips_in_as_a_flush_begins_is_kept_whole_or_not_at_all),
        STORE_TEST(test_last_commit_outlasts_a_close_that_splits_whichever_call_fails),
        STORE_TEST(test_blob_that_is_put_again_once_condemned_is_stored_again),
        STORE_TEST(test_version_that_was_pushed_out_stays_so_when_regions_merge),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
