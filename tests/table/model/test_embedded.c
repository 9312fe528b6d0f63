/* Random table operations against the model. Each round has its own schemas, keys and sizes. */
#include "tests/support/test.h"
#include "tests/table/model/driver.h"

enum {
    PAST_TIMES = 8,
    INLINE_ONLY = 3, /* The last events of `forgetting` and `cloning`. */
};

#define ROUNDS test_setting("VARVE_ROUNDS", 8)
#define STEPS test_setting("VARVE_STEPS", 1500)
#define DAY_NS (86400 * VV_NS_PER_S)

struct action {
    int (*run)(struct driver *d);
    uint32_t per_mille;
};

static int reopen_and_check(struct driver *d) {
    driver_pass_time(d);
    assert_ok(driver_open(d));
    return driver_check_all(d, 2);
}

static int close_and_reopen(struct driver *d) {
    const int64_t before = varve_now(d->db);
    assert_ok(driver_close(d));
    assert_ok(reopen_and_check(d));
    assert_true(varve_now(d->db) >= before);
    return 0;
}

static int kill_and_reopen(struct driver *d) {
    driver_kill(d);
    return reopen_and_check(d);
}

static int cut_power_and_reopen(struct driver *d) {
    driver_cut_power(d, rng_one_in(&d->rng, 4) ? MEM_LOSE_ALL : MEM_LOSE_SOME);
    return reopen_and_check(d);
}

static int step_wall_clock(struct driver *d) {
    static const int64_t steps_ns[] = {-VV_NS_PER_MS, -5 * VV_NS_PER_S, -3 * DAY_NS,
                                       7 * VV_NS_PER_S, 2 * DAY_NS};
    const int64_t before = varve_now(d->db);
    mem_env_step_wall_clock(d->env, RNG_PICK(&d->rng, steps_ns));
    assert_true(varve_now(d->db) >= before);
    return 0;
}

static void maybe_do(struct driver *d, const struct action *events, size_t event_count) {
    for (size_t i = 0; i < event_count; i++)
        if (rng_below(&d->rng, 1000) < events[i].per_mille) assert_ok(events[i].run(d));
}

/* Does one of `events` now and then, and otherwise reads or writes. */
static void step(struct driver *d, const struct action *events, size_t event_count) {
    static int (*const everyday[])(struct driver * d) = {
        driver_commit, driver_commit,   driver_commit,    driver_commit,
        driver_get,    driver_scan,     driver_pass_time, driver_advance_held_scan,
        driver_scan,   driver_get_many,
    };
    maybe_do(d, events, event_count);
    assert_ok(RNG_PICK(&d->rng, everyday)(d));
}

static void run_steps(struct driver *d, const struct action *events, size_t event_count) {
    static const struct action changes[] = {
        {driver_alter, 25},  {driver_truncate, 3}, {driver_drop, 4},          {driver_create, 30},
        {driver_update, 15}, {driver_merge, 4},    {driver_check_catalog, 40}};
    assert_ok(driver_open(d));
    for (uint64_t left = STEPS; left > 0; left--) {
        if (d->changes_tables) maybe_do(d, changes, VV_COUNT(changes));
        step(d, events, event_count);
    }
    assert_ok(driver_check_all(d, PAST_TIMES));
}

/* Replaces the fixture's driver. The tables change in the first round and every other one. */
static struct driver *next_round(void **state, struct rng *rng) {
    const struct driver *const last = *state;
    const bool changes_tables = !last || !last->changes_tables;
    driver_free(*state);
    struct driver *const d = *state = driver_new(rng_fork(rng));
    d->changes_tables = changes_tables;
    return d;
}

static int free_driver(void **state) {
    driver_free(*state);
    return 0;
}

static void test_table_matches_model_while_it_looks_after_itself(void **state) {
    struct rng rng = rng_for_test(1);
    uint32_t most_regions = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct driver *const d = next_round(state, &rng);
        d->keeps_journal = false;
        d->changes_tables = false;
        d->options.region_bytes = 4 * VV_KIB << round % 3;
        run_steps(d, NULL, 0);
        struct varve_status status;
        assert_ok(varve_status(d->db, &status, &test_error));
        assert_true(status.live_bytes > 0 && status.history_bytes > 0);
        most_regions = VV_MAX(most_regions, status.regions - status.tables);
    }
    assert_true(most_regions >= 3);
}

static const struct action maintenance[] = {{driver_flush, 25},   {driver_compact, 12},
                                            {driver_split, 6},    {driver_merge, 4},
                                            {driver_update, 150}, {close_and_reopen, 3}};

static void test_table_matches_model_across_flushes_compactions_splits_and_reopens(void **state) {
    struct rng rng = rng_for_test(2);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        struct driver *const d = next_round(state, &rng);
        d->keeps_journal = false;
        run_steps(d, maintenance, VV_COUNT(maintenance));
    }
}

static const struct action crashes[] = {
    {driver_sync, 15}, {driver_fix_past, 10}, {driver_flush, 8},    {driver_compact, 4},
    {driver_split, 4}, {close_and_reopen, 2}, {kill_and_reopen, 4}, {cut_power_and_reopen, 10},
};

static void test_table_keeps_a_prefix_with_all_that_was_synced_across_crashes(void **state) {
    struct rng rng = rng_for_test(3);
    for (uint64_t round = 0; round < ROUNDS; round++)
        run_steps(next_round(state, &rng), crashes, VV_COUNT(crashes));
}

static void test_table_matches_model_while_the_wall_clock_jumps(void **state) {
    static const struct action events[] = {
        {step_wall_clock, 10}, {driver_fix_past, 20}, {driver_compact, 10},
        {close_and_reopen, 4}, {kill_and_reopen, 4},  {cut_power_and_reopen, 6},
    };
    struct rng rng = rng_for_test(4);
    for (uint64_t round = 0; round < (ROUNDS + 1) / 2; round++)
        run_steps(next_round(state, &rng), events, VV_COUNT(events));
}

/* The seed replays the operations here, but not how the threads interleave. */
static void test_table_matches_model_with_background_threads(void **state) {
    struct rng rng = rng_for_test(5);
    for (uint64_t round = 0; round < (ROUNDS + 1) / 2; round++) {
        struct driver *const d = next_round(state, &rng);
        d->work = EMBEDDED_THREADS;
        run_steps(d, crashes, VV_COUNT(crashes));
    }
}

static int pass_hours(struct driver *d) {
    static const int64_t spans_ns[] = {VV_NS_PER_MINUTE, 20 * VV_NS_PER_MINUTE, VV_NS_PER_HOUR,
                                       3 * VV_NS_PER_HOUR, VV_NS_PER_DAY};
    mem_env_pass_time(d->env, RNG_PICK(&d->rng, spans_ns));
    return 0;
}

/* Small regions split, and under the larger limit they merge again. */
static int change_region_size(struct driver *d) {
    d->options.region_bytes = d->options.region_bytes == 2 * VV_KIB ? VV_MIB : 2 * VV_KIB;
    return close_and_reopen(d);
}

static const struct action forgetting[] = {
    {driver_set_policy, 6},    {driver_toggle_snapshot, 10},
    {driver_toggle_pin, 10},   {driver_gc, 15},
    {driver_erase, 4},         {pass_hours, 15},
    {step_wall_clock, 1},      {driver_flush, 15},
    {driver_compact, 3},       {change_region_size, 4},
    {kill_and_reopen, 2},      {cut_power_and_reopen, 3},
    {driver_split, 1},         {driver_scan_history, 40},
    {driver_scan_changes, 40},
};

static void run_forgetting(struct driver *d, size_t event_count) {
    run_steps(d, forgetting, event_count);
    assert_ok(driver_set_policy_to(d, MODEL_TABLES, "all:0"));
    assert_ok(driver_gc(d));
    size_t readable = 0;
    for (size_t i = 0; i + 1 < d->commits.len; i++)
        readable += varve_readable_after(d->db, NULL, d->commits.at[i]) == d->commits.at[i];
    assert_in_range(readable, 0, DRIVER_SNAPSHOTS + DRIVER_PINS + DRIVER_HELD_SCANS);
    assert_ok(driver_check_all(d, PAST_TIMES));
}

static void test_table_matches_model_at_every_time_that_retention_and_erasure_leave(void **state) {
    struct rng rng = rng_for_test(6);
    for (uint64_t round = 0; round < ROUNDS; round++)
        run_forgetting(next_round(state, &rng), VV_COUNT(forgetting));
}

static void test_table_matches_model_while_it_forgets_in_the_background(void **state) {
    struct rng rng = rng_for_test(7);
    for (uint64_t round = 0; round < (ROUNDS + 3) / 4; round++) {
        struct driver *const d = next_round(state, &rng);
        d->work = EMBEDDED_THREADS;
        d->may_have_collected = true;
        run_forgetting(d, VV_COUNT(forgetting) - INLINE_ONLY);
    }
}

static const struct action cloning[] = {
    {driver_clone, 100},       {driver_drop, 7},
    {driver_alter, 6},         {driver_truncate, 1},
    {driver_update, 30},       {driver_flush, 30},
    {driver_compact, 25},      {driver_merge, 4},
    {driver_set_policy, 3},    {driver_gc, 10},
    {pass_hours, 4},           {driver_toggle_pin, 4},
    {close_and_reopen, 1},     {kill_and_reopen, 3},
    {cut_power_and_reopen, 3}, {driver_check_catalog, 20},
    {driver_split, 8},         {driver_scan_history, 40},
    {driver_scan_changes, 40},
};

/* Returns how many clones of clones it has made. */
static uint32_t run_cloning(struct driver *d, size_t event_count) {
    d->changes_tables = false;
    d->keeps_all_history = true;
    run_steps(d, cloning, event_count);
    const struct model_table *const tables = d->model.tables;
    uint32_t count = 0;
    for (uint32_t i = 0; i < d->tables_made; i++)
        count += tables[i].cloned && tables[tables[i].parent].cloned;
    return count;
}

static void test_clones_match_model_whatever_becomes_of_them_and_their_ancestors(void **state) {
    struct rng rng = rng_for_test(8);
    uint32_t clones_of_clones = 0;
    for (uint64_t round = 0; round < ROUNDS; round++)
        clones_of_clones += run_cloning(next_round(state, &rng), VV_COUNT(cloning));
    assert_true(clones_of_clones > 0);
}

static void test_clones_match_model_with_background_threads(void **state) {
    struct rng rng = rng_for_test(9);
    for (uint64_t round = 0; round < (ROUNDS + 3) / 4; round++) {
        struct driver *const d = next_round(state, &rng);
        d->work = EMBEDDED_THREADS;
        d->may_have_collected = true;
        (void)run_cloning(d, VV_COUNT(cloning) - INLINE_ONLY);
    }
}

#define MODEL_TEST(test) cmocka_unit_test_teardown(test, free_driver)

int main(void) {
    const struct CMUnitTest tests[] = {
        MODEL_TEST(test_table_matches_model_while_it_looks_after_itself),
        MODEL_TEST(test_table_matches_model_across_flushes_compactions_splits_and_reopens),
        MODEL_TEST(test_table_keeps_a_prefix_with_all_that_was_synced_across_crashes),
        MODEL_TEST(test_table_matches_model_while_the_wall_clock_jumps),
        MODEL_TEST(test_table_matches_model_with_background_threads),
        MODEL_TEST(test_table_matches_model_at_every_time_that_retention_and_erasure_leave),
        MODEL_TEST(test_table_matches_model_while_it_forgets_in_the_background),
        MODEL_TEST(test_clones_match_model_whatever_becomes_of_them_and_their_ancestors),
        MODEL_TEST(test_clones_match_model_with_background_threads),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
