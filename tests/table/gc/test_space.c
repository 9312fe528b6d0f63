/* Space comes back, and the store can tell how much will. */
#include <stdio.h>
#include <unistd.h>

#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

enum {
    ROWS = 64,
    BLOB_BYTES = 8 << 10,
    VALUE_BYTES = 2 << 10,
    ROUND_BYTES = ROWS * (BLOB_BYTES + VALUE_BYTES),
    ROUNDS = 10,
};

#define assert_near(got, wanted)                                                                   \
    assert_in_range(got, (uint64_t)(wanted) / 10 * 9, (uint64_t)(wanted) / 10 * 11)

static void use_small_regions(struct store_rig *t) {
    t->options.memstore_bytes = t->options.region_bytes = 256 * VV_KIB;
    store_rig_reopen(t);
}

/* An hour later, replaces every blob and value. */
static int64_t write_round(struct store_rig *t, uint64_t round) {
    struct rng rng = rng_fork(&(struct rng){round});
    int64_t time = 0;
    mem_env_pass_time(t->env, VV_NS_PER_HOUR);
    for (unsigned i = 0; i < ROWS; i++) {
        char row[16];
        (void)snprintf(row, sizeof row, "%u", i);
        uint8_t value[VALUE_BYTES];
        rng_fill(&rng, value, sizeof value);
        varve_put(t->batch, t->table, &(struct varve_column){.row = slice_of_string(row)},
                  VARVE_AUTO_VERSION, slice_of(value, sizeof value));
        time = store_rig_put_blob(t, row, round * ROWS + i, BLOB_BYTES);
    }
    return time;
}

static void write_rounds(struct store_rig *t, int64_t times[ROUNDS]) {
    use_small_regions(t);
    for (uint64_t round = 0; round < ROUNDS; round++) times[round] = write_round(t, round);
    assert_ok(varve_flush(t->db, &test_error));
}

static void assert_round(struct store_rig *t, int64_t as_of, uint64_t round) {
    assert_int_equal(count_cells(t->table, &(struct varve_query){.as_of = as_of}), 2 * ROWS);
    (void)assert_row_holds_blob(t, "7", as_of, round * ROWS + 7);
}

static uint64_t fresh_store_bytes(void) {
    void *state = NULL;
    (void)store_rig_setup(&state);
    struct store_rig *const t = state;
    (void)write_round(t, ROUNDS - 1);
    store_rig_reopen(t);
    const uint64_t bytes = mem_env_stored_bytes(t->env);
    (void)store_rig_teardown(&state);
    return bytes;
}

static void test_store_without_history_is_within_a_tenth_of_a_fresh_one(void **state) {
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    const uint64_t before = mem_env_stored_bytes(t->env);
    assert_true(store_rig_gc(t) < ROUND_BYTES / 10);
    assert_round(t, times[0], 0);
    store_rig_retain(t, "all:0");
    const uint64_t freed = store_rig_gc(t);
    const uint64_t after = mem_env_stored_bytes(t->env);
    const uint64_t fresh = fresh_store_bytes();
    assert_near(after, fresh);
    assert_near(freed, before - after);
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_round(t, VARVE_PRESENT, ROUNDS - 1);
}

static void test_idle_store_frees_space_and_merges_regions_by_itself(void **state) {
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    store_rig_retain(t, "all:1s");
    t->work = EMBEDDED_THREADS;
    store_rig_reopen(t);
    const uint32_t regions = store_rig_status(t).regions;
    const uint64_t fresh = fresh_store_bytes();
    mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
    for (int waits = 0; mem_env_stored_bytes(t->env) > fresh + fresh / 10 ||
                        store_rig_status(t).regions >= regions;
         waits++) {
        assert_true(waits < 3000);
        usleep(20 * 1000);
    }
    assert_round(t, VARVE_PRESENT, ROUNDS - 1);
}

static void test_max_takes_the_oldest_unnamed_history_and_no_more(void **state) {
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    assert_ok(varve_snapshot_create(t->db, "s", times[1], NULL, &test_error));
    mem_env_pass_time(t->env, 25 * VV_NS_PER_HOUR);
    store_rig_retain(t, "all:forever+max:4M");
    (void)store_rig_gc(t);
    assert_in_range(mem_env_stored_bytes(t->env), 3 * VV_MIB, 4 * VV_MIB);
    assert_false(store_rig_can_read(t, times[3]));
    assert_round(t, times[1], 1);
    assert_round(t, times[ROUNDS - 4] + VV_NS_PER_HOUR / 2, ROUNDS - 4);

    store_rig_retain(t, "all:forever+max:1K");
    (void)store_rig_gc(t);
    assert_near(mem_env_stored_bytes(t->env), 2 * ROUND_BYTES);
    assert_round(t, times[1], 1);
    assert_round(t, VARVE_PRESENT, ROUNDS - 1);
}

static void test_max_never_takes_the_last_day_or_a_shorter_all(void **state) {
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    store_rig_retain(t, "all:forever+max:1M");
    mem_env_pass_time(t->env, 14 * VV_NS_PER_HOUR);
    mem_env_sleep(t->env, 7 * VV_NS_PER_DAY);
    (void)store_rig_gc(t);
    for (uint64_t round = 0; round < ROUNDS; round++) assert_round(t, times[round], round);

    store_rig_retain(t, "all:930m+hourly:forever+max:1M");
    (void)store_rig_gc(t);
    assert_in_range(mem_env_stored_bytes(t->env), 3 * ROUND_BYTES, 7 * ROUND_BYTES / 2);
    assert_round(t, times[ROUNDS - 2] - 29 * VV_NS_PER_MINUTE, ROUNDS - 3);
}

/* Returns a time at which the report was there. Within the second, as real commits are. */
static int64_t write_and_lose_report(struct store_rig *t) {
    mem_env_pass_time(t->env, VV_NS_PER_MINUTE + VV_NS_PER_MS);
    const int64_t time = store_rig_put(t, "report", "the only copy");
    mem_env_pass_time(t->env, 2 * VV_NS_PER_S);
    store_rig_put(t, "report", "");
    mem_env_pass_time(t->env, 2 * VV_NS_PER_S);
    return time + VV_NS_PER_S;
}

static void test_max_takes_nothing_for_a_file_that_is_too_large_by_itself(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:forever+max:1M");
    const int64_t report = write_and_lose_report(t);
    store_rig_put_blob(t, "film", 1, 2 * VV_MIB);
    mem_env_pass_time(t->env, 3 * VV_NS_PER_DAY);
    assert_int_equal(store_rig_gc(t) / VV_KIB / 16, 0);
    assert_row_holds(t, "report", report, "the only copy");
    assert_int_equal(varve_readable_after(t->db, NULL, 0), store_rig_status(t).created);
}

static void test_max_takes_only_the_times_that_held_a_large_file(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:48h+hourly:14d+daily:90d+max:1M");
    const int64_t before = write_and_lose_report(t);
    const int64_t film = store_rig_put_blob(t, "film", 1, 2 * VV_MIB);
    mem_env_pass_time(t->env, 3 * VV_NS_PER_HOUR);
    store_rig_put(t, "film", "");
    const int64_t after = write_and_lose_report(t);
    for (int round = 0; round < 2; round++) {
        mem_env_pass_time(t->env, round ? VV_NS_PER_HOUR : 25 * VV_NS_PER_HOUR);
        (void)store_rig_gc(t);
        assert_true(mem_env_stored_bytes(t->env) < VV_MIB);
        assert_false(store_rig_can_read(t, film));
        assert_row_holds(t, "report", varve_readable_before(t->db, NULL, before), "the only copy");
        assert_row_holds(t, "report", after, "the only copy");
    }
}

static void test_estimate_is_near_what_gc_frees_and_changes_nothing(void **state) {
    static const char *const policies[] = {"all:forever+max:5M", "all:1650m", "all:0"};
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    mem_env_pass_time(t->env, VV_NS_PER_DAY);
    for (size_t i = 0; i < VV_COUNT(policies); i++) {
        struct varve_policy policy;
        assert_ok(varve_policy_parse(policies[i], &policy, &test_error));
        const uint64_t stored = mem_env_stored_bytes(t->env);
        const int64_t oldest = varve_readable_after(t->db, NULL, 0);
        uint64_t estimate = 0;
        assert_ok(varve_gc_estimate(t->db, &policy, &estimate, &test_error));
        assert_int_equal(mem_env_stored_bytes(t->env), stored);
        assert_true(store_rig_can_read(t, oldest));
        store_rig_retain(t, policies[i]);
        const uint64_t freed = store_rig_gc(t);
        assert_true(freed > ROUND_BYTES);
        assert_near(estimate, freed);
    }
}

static int note_holding(void *context, const char *name, int64_t time, uint64_t bytes) {
    (void)time;
    ((uint64_t *)context)[name[0] - 'a'] = bytes + 1; /* 0 is for one that is not listed. */
    return 0;
}

static void test_snapshot_holds_what_deleting_it_frees(void **state) {
    static const char *const names[] = {"alone", "b, a twin", "c, a twin", "d, the present"};
    static const size_t rounds[] = {1, 4, 4, ROUNDS - 1};
    struct store_rig *const t = *state;
    int64_t times[ROUNDS];
    write_rounds(t, times);
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_ok(varve_snapshot_create(t->db, names[i], times[rounds[i]], NULL, &test_error));
    uint64_t held[VV_COUNT(names)] = {0};
    assert_ok(varve_snapshot_holdings(t->db, note_holding, held, &test_error));
    assert_int_equal(held[0], 1); /* The policy holds it too. */
    store_rig_retain(t, "all:0");
    (void)store_rig_gc(t);
    assert_ok(varve_snapshot_holdings(t->db, note_holding, held, &test_error));
    for (size_t i = 1; i < VV_COUNT(names); i++) assert_int_equal(held[i], 1);
    assert_ok(varve_snapshot_delete(t->db, names[0], &test_error));
    const uint64_t freed = store_rig_gc(t);
    assert_near(freed, ROUND_BYTES);
    assert_near(held[0], freed);
    assert_round(t, times[4], 4);
}

/* The space stays for as long as a snapshot can see the cells, and no longer. */
static void assert_space_returns(struct store_rig *t,
                                 int (*empty)(struct varve_table *, vv_error *)) {
    int64_t times[ROUNDS];
    write_rounds(t, times);
    assert_ok(varve_snapshot_create(t->db, "s", times[ROUNDS - 1], NULL, &test_error));
    assert_ok(empty(t->table, &test_error));
    assert_true(store_rig_gc(t) < ROUND_BYTES / 10);
    assert_round(t, times[0], 0);
    store_rig_retain(t, "all:0");
    (void)store_rig_gc(t);
    assert_near(mem_env_stored_bytes(t->env), ROUND_BYTES);
    store_rig_reopen(t);
    assert_ok(varve_table_find_at(t->db, "t", times[ROUNDS - 1], &t->table, &test_error));
    assert_round(t, times[ROUNDS - 1], ROUNDS - 1);

    uint64_t held = 0;
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
    assert_ok(varve_gc_estimate(t->db, NULL, &held, &test_error));
    assert_near(held, ROUND_BYTES);
    const uint64_t freed = store_rig_gc(t);
    assert_near(freed, ROUND_BYTES);
    assert_in_range(mem_env_stored_bytes(t->env), 0, ROUND_BYTES / 25);
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_store_is_clean(t->db);
    assert_int_equal(count_cells(t->table, &(struct varve_query){0}), 0);
}

static int drop_family(struct varve_table *table, vv_error *err) {
    const struct varve_family families[] = {{.name = "g"}, {.name = "f", .is_dropped = true}};
    return varve_table_alter(table, families, VV_COUNT(families), err);
}

static void test_truncated_table_gives_its_space_back_once_retention_lets_go(void **state) {
    assert_space_returns(*state, varve_table_truncate);
}

static void test_dropped_family_gives_its_space_back_once_retention_lets_go(void **state) {
    assert_space_returns(*state, drop_family);
}

static void test_dropped_table_gives_its_space_back_once_retention_lets_go(void **state) {
    assert_space_returns(*state, varve_table_drop);
}

static void test_tables_that_come_and_go_leave_only_their_schemas_behind(void **state) {
    enum {
        TABLES = 20,
        BYTES_PER_SCHEMA = 400
    };
    struct store_rig *const t = *state;
    uint64_t after_one = 0;
    store_rig_retain(t, "all:0");
    for (int i = 0; i < TABLES; i++) {
        store_rig_put(t, "row", "value");
        assert_ok(varve_split(t->table, slice_of_string("m"), &test_error));
        assert_ok(varve_table_drop(t->table, &test_error));
        store_rig_reopen(t); /* Makes it again. */
        (void)store_rig_gc(t);
        if (i == 0) after_one = mem_env_stored_bytes(t->env);
    }
    assert_in_range(mem_env_stored_bytes(t->env), 0, after_one + TABLES * BYTES_PER_SCHEMA);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_store_without_history_is_within_a_tenth_of_a_fresh_one),
        STORE_TEST(test_idle_store_frees_space_and_merges_regions_by_itself),
        STORE_TEST(test_max_takes_the_oldest_unnamed_history_and_no_more),
        STORE_TEST(test_max_never_takes_the_last_day_or_a_shorter_all),
        STORE_TEST(test_max_takes_nothing_for_a_file_that_is_too_large_by_itself),
        STORE_TEST(test_max_takes_only_the_times_that_held_a_large_file),
        STORE_TEST(test_estimate_is_near_what_gc_frees_and_changes_nothing),
        STORE_TEST(test_snapshot_holds_what_deleting_it_frees),
        STORE_TEST(test_truncated_table_gives_its_space_back_once_retention_lets_go),
        STORE_TEST(test_dropped_family_gives_its_space_back_once_retention_lets_go),
        STORE_TEST(test_dropped_table_gives_its_space_back_once_retention_lets_go),
        STORE_TEST(test_tables_that_come_and_go_leave_only_their_schemas_behind),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
