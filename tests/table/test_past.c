/* The past is fixed: the store's clock, and snapshots. */
#include "tests/table/store_rig.h"

#define HOUR_NS (3600 * VV_NS_PER_S)

static void test_past_has_bounds(void **state) {
    struct store_rig *const t = *state;
    mem_env_pass_time(t->env, VV_NS_PER_S);
    const int64_t created = store_rig_status(t).created;
    const int64_t future = varve_now(t->db) + VV_NS_PER_S;
    assert_in_range(created, MEM_ENV_START_NS, MEM_ENV_START_NS + VV_NS_PER_MS);
    assert_ok(varve_fix_past(t->db, created, &test_error));
    assert_fails_saying(varve_fix_past(t->db, created - 1, &test_error), -ERANGE, "before");
    assert_fails_saying(varve_fix_past(t->db, future, &test_error), -ERANGE, "future");
    assert_fails(varve_snapshot_create(t->db, "s", future, NULL, &test_error), -ERANGE);
    assert_fails(varve_snapshot_create(t->db, "s", created - 1, NULL, &test_error), -ERANGE);

    struct varve_scan *scan = NULL;
    const struct varve_query query = {.as_of = future};
    assert_fails(varve_scan_open(t->table, &query, &scan, &test_error), -ERANGE);
    struct varve_cell *cell = NULL;
    const struct varve_column column = column_in("row");
    assert_fails(varve_get(t->table, &column, future, &cell, &test_error), -ERANGE);
}

static void test_back_dated_put_leaves_the_past_alone(void **state) {
    struct store_rig *const t = *state;
    const struct varve_column column = column_in("row");
    const int64_t before = store_rig_put(t, "other", "x");
    varve_put(t->batch, t->table, &column, 1, slice_of_string("from 1970"));
    const int64_t after = store_rig_commit(t);
    assert_row_holds(t, "row", before, NULL);
    assert_row_holds(t, "row", after, "from 1970");
}

static void test_fixed_past_outlasts_a_power_cut_and_a_clock_set_back(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "seen");
    mem_env_pass_time(t->env, HOUR_NS);
    const int64_t seen = varve_now(t->db);
    assert_ok(varve_fix_past(t->db, seen, &test_error));
    store_rig_cut_power(t);
    mem_env_step_wall_clock(t->env, -HOUR_NS / 2);
    store_rig_open(t);
    assert_true(store_rig_put(t, "row", "later") > seen);
    assert_row_holds(t, "row", seen, "seen");
}

static void test_clock_set_back_runs_on_slower_until_the_two_meet(void **state) {
    struct store_rig *const t = *state;
    mem_env_pass_time(t->env, 2 * HOUR_NS);
    const int64_t first = store_rig_put(t, "row", "first");
    mem_env_step_wall_clock(t->env, -HOUR_NS);
    const int64_t second = store_rig_put(t, "row", "second");
    mem_env_pass_time(t->env, VV_NS_PER_S);
    const int64_t third = store_rig_put(t, "row", "third");
    assert_true(first < second);
    assert_in_range(third - second, VV_NS_PER_S / 100, VV_NS_PER_S - VV_NS_PER_MS);
    assert_row_holds(t, "row", third - 1, "second");
    mem_env_pass_time(t->env, 200 * HOUR_NS);
    assert_int_equal(varve_now(t->db), t->env->ops->wall_ns(t->env));
}

static void test_clock_set_back_by_days_keeps_its_scheduler_hint_across_restarts(void **state) {
    struct store_rig *const t = *state;
    const int64_t first = store_rig_put(t, "row", "first");
    mem_env_step_wall_clock(t->env, -100 * HOUR_NS);
    const int64_t second = store_rig_put(t, "row", "second");
    assert_in_range(second - first, 1, 10 * VV_NS_PER_S);
    store_rig_reopen(t);
    mem_env_pass_time(t->env, HOUR_NS);
    const int64_t third = store_rig_put(t, "row", "third");
    assert_in_range(third - second, HOUR_NS - VV_NS_PER_MS, HOUR_NS + 10 * VV_NS_PER_S);
}

static void test_clock_stays_ahead_across_a_close_with_nothing_to_flush(void **state) {
    struct store_rig *const t = *state;
    store_rig_reopen(t);
    mem_env_pass_time(t->env, HOUR_NS);
    const int64_t before = varve_now(t->db);
    store_rig_close(t);
    mem_env_step_wall_clock(t->env, -HOUR_NS);
    store_rig_open(t);
    assert_true(varve_now(t->db) > before);
}

/* A cell that ttl has hidden stays hidden. */
static void test_expired_cell_does_not_return_when_the_clock_is_set_back(void **state) {
    struct store_rig *const t = *state;
    const struct varve_family family = {.name = "f", .ttl_ns = HOUR_NS};
    const struct varve_schema schema = {.name = "brief", .families = &family, .family_count = 1};
    assert_ok(varve_table_create(t->db, &schema, &t->table, &test_error));
    const int64_t time = store_rig_put(t, "row", "brief");
    mem_env_pass_time(t->env, 2 * HOUR_NS);
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
    store_rig_close(t);
    mem_env_step_wall_clock(t->env, -2 * HOUR_NS);
    store_rig_open(t);
    assert_ok(varve_table_find(t->db, "brief", &t->table, &test_error));
    assert_row_holds(t, "row", VARVE_PRESENT, NULL);
    assert_row_holds(t, "row", time + HOUR_NS - 1, "brief");
    assert_row_holds(t, "row", time + HOUR_NS, NULL);
}

static void test_snapshot_is_durable_and_so_is_what_it_shows(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "kept");
    int64_t fixed = 0;
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, &fixed, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    store_rig_put(t, "row", "later");
    int64_t found = 0;
    assert_int_equal(assert_ok(varve_snapshot_find(t->db, "s", &found, &test_error)), 1);
    assert_int_equal(found, fixed);
    assert_row_holds(t, "row", found, "kept");

    assert_fails(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error), -EEXIST);
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    assert_int_equal(varve_snapshot_find(t->db, "s", &found, &test_error), 0);
    assert_fails(varve_snapshot_delete(t->db, "s", &test_error), -ENOENT);
}

enum {
    STOPPED = 7
};

static int list_until_c(void *context, const char *name, int64_t time) {
    assert_int_equal(time, MEM_ENV_START_NS + name[0] * VV_NS_PER_MS);
    buf_put(context, slice_of_string(name));
    return name[0] == 'c' ? STOPPED : 0;
}

static void test_snapshots_are_listed_by_name_until_the_visitor_stops(void **state) {
    struct store_rig *const t = *state;
    mem_env_pass_time(t->env, VV_NS_PER_S);
    const char *const names[] = {"d", "b", "c", "a", "ab"};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        const int64_t time = MEM_ENV_START_NS + names[i][0] * VV_NS_PER_MS;
        assert_ok(varve_snapshot_create(t->db, names[i], time, NULL, &test_error));
    }
    struct buf listed = {0};
    assert_int_equal(varve_snapshot_list(t->db, list_until_c, &listed, &test_error), STOPPED);
    assert_slice_equal(buf_slice(&listed), slice_of_string("aabbc"));
    buf_free(&listed);
}

static void test_snapshot_name_has_1_to_255_bytes(void **state) {
    struct store_rig *const t = *state;
    char name[VARVE_MAX_NAME + 2] = {0};
    assert_true(varve_snapshot_create(t->db, name, VARVE_PRESENT, NULL, &test_error) < 0);
    memset(name, 'n', VARVE_MAX_NAME + 1);
    assert_true(varve_snapshot_create(t->db, name, VARVE_PRESENT, NULL, &test_error) < 0);
    assert_contains(test_error.msg, "255");
    assert_ok(varve_snapshot_create(t->db, name + 1, VARVE_PRESENT, NULL, &test_error));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_past_has_bounds),
        STORE_TEST(test_back_dated_put_leaves_the_past_alone),
        STORE_TEST(test_fixed_past_outlasts_a_power_cut_and_a_clock_set_back),
        STORE_TEST(test_clock_set_back_runs_on_slower_until_the_two_meet),
        STORE_TEST(test_clock_set_back_by_days_keeps_its_scheduler_hint_across_restarts),
        STORE_TEST(test_clock_stays_ahead_across_a_close_with_nothing_to_flush),
        STORE_TEST(test_expired_cell_does_not_return_when_the_clock_is_set_back),
        STORE_TEST(test_snapshot_is_durable_and_so_is_what_it_shows),
        STORE_TEST(test_snapshots_are_listed_by_name_until_the_visitor_stops),
        STORE_TEST(test_snapshot_name_has_1_to_255_bytes),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
