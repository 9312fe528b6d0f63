/* A locked history, against each way in which a store removes history. */
#include "region/catalog/root.h"
#include "table/fsck.h"
#include "table/replicate.h"
#include "tests/support/rng.h"
#include "tests/table/store_rig.h"

#define HOUR VV_NS_PER_HOUR
#define DAY VV_NS_PER_DAY
#define WEEK (7 * DAY)

static int set_policy(struct store_rig *t, const struct varve_table *table, const char *text) {
    struct varve_policy policy;
    int64_t lock_ns = 0;
    assert_ok(varve_policy_parse_with_lock(text, &policy, &lock_ns, &test_error));
    return varve_retention_set_with_lock(t->db, table, &policy, lock_ns, &test_error);
}

static void retain(struct store_rig *t, const char *text) {
    assert_ok(set_policy(t, NULL, text));
}

static struct varve_lock lock_of(struct store_rig *t) {
    struct varve_lock lock;
    assert_ok(varve_lock_get(t->db, NULL, &lock, &test_error));
    return lock;
}

/* Returns a time at which "row" held "old", which only history has afterwards. */
static int64_t overwrite(struct store_rig *t) {
    const int64_t time = store_rig_put(t, "row", "old");
    mem_env_pass_time(t->env, VV_NS_PER_S);
    store_rig_put(t, "row", "new");
    return time;
}

static void assert_survives_gc(struct store_rig *t, int64_t time) {
    (void)store_rig_gc(t);
    assert_row_holds(t, "row", time, "old");
}

static void assert_goes_with_gc(struct store_rig *t, int64_t time) {
    (void)store_rig_gc(t);
    assert_false(store_rig_can_read(t, time));
}

static int erase_row(struct store_rig *t) {
    const struct varve_erasure place = {t->table, column_in("row"), true};
    return varve_erase(t->db, &place, 1, &test_error);
}

#define assert_locked(call) assert_fails_saying(call, -EPERM, "the history is locked")

static void test_text_has_the_lock_only_for_those_who_can_take_it(void **state) {
    (void)state;
    struct varve_policy policy;
    int64_t lock_ns = 0;
    char text[VARVE_POLICY_TEXT_SIZE];
    assert_ok(
        varve_policy_parse_with_lock("lock:1w+all:1h+max:1G", &policy, &lock_ns, &test_error));
    varve_policy_format_with_lock(&policy, lock_ns, text);
    assert_string_equal(text, "all:1h+max:1G+lock:7d");
    assert_fails_saying(varve_policy_parse(text, &policy, &test_error), -EINVAL, "has a lock");
}

static void test_lock_outlasts_any_policy_and_only_by_its_age(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:0+max:1K+lock:7d");
    assert_ok(set_policy(t, t->table, "all:0"));
    const int64_t time = overwrite(t);
    store_rig_retain(t, "all:0+max:1K"); /* As a program that knows of no locks would. */
    mem_env_pass_time(t->env, WEEK - HOUR);
    store_rig_reopen(t);
    assert_survives_gc(t, time);
    assert_int_equal(lock_of(t).wait_ns, 0);
    mem_env_pass_time(t->env, 2 * HOUR);
    assert_goes_with_gc(t, time);
}

static void test_max_evicts_only_what_is_not_locked(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:forever+max:100K+lock:3d");
    int64_t times[6];
    for (size_t day = 0; day < VV_COUNT(times); day++) {
        times[day] = store_rig_put_blob(t, "row", day, 1 << 20);
        mem_env_pass_time(t->env, DAY - HOUR);
    }
    retain(t, "all:forever+max:4500K+lock:3d");
    assert_goes_with_gc(t, times[0]);
    retain(t, "all:forever+max:1500K+lock:3d");
    (void)store_rig_gc(t);
    for (size_t day = 3; day < VV_COUNT(times); day++)
        (void)assert_row_holds_blob(t, "row", times[day], day);
}

static void test_weakening_waits_and_can_be_called_off(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:0+lock:7d");
    retain(t, "all:0");
    mem_env_pass_time(t->env, 6 * DAY);
    retain(t, "all:0+lock:7d");
    mem_env_pass_time(t->env, 2 * DAY);
    assert_int_equal(lock_of(t).age_ns, WEEK);

    retain(t, "all:0+lock:2d");
    mem_env_pass_time(t->env, 6 * DAY);
    retain(t, "all:0+lock:1d"); /* Weaker still, so the wait starts again. */
    mem_env_pass_time(t->env, 4 * DAY);
    retain(t, "all:0+lock:1d"); /* The same, so it does not. */
    const int64_t time = overwrite(t);
    mem_env_pass_time(t->env, 3 * DAY - HOUR);
    store_rig_reopen(t);
    assert_survives_gc(t, time);
    assert_int_equal(lock_of(t).next_age_ns, DAY);
    assert_in_range(lock_of(t).wait_ns, HOUR - 2 * VV_NS_PER_S, HOUR);
    mem_env_pass_time(t->env, HOUR);
    assert_int_equal(lock_of(t).age_ns, DAY);
    assert_goes_with_gc(t, time);

    retain(t, "all:0");
    assert_locked(erase_row(t));
    mem_env_pass_time(t->env, DAY + VV_NS_PER_S);
    assert_ok(erase_row(t));
}

static void test_lock_of_forever_never_ends(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:0+lock:forever");
    const int64_t time = overwrite(t);
    retain(t, "all:0");
    mem_env_pass_time(t->env, 5000 * DAY);
    assert_survives_gc(t, time);
    assert_int_equal(lock_of(t).wait_ns, VARVE_FOREVER);
}

static void test_schema_changes_leave_the_locked_past(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:0+lock:7d");
    const int64_t time = overwrite(t);
    assert_ok(
        varve_table_alter(t->table, &(struct varve_family){"f", .ttl_ns = 1}, 1, &test_error));
    assert_ok(varve_table_truncate(t->table, &test_error));
    assert_ok(varve_compact(t->table, &test_error));
    assert_ok(varve_table_drop(t->table, &test_error));
    mem_env_pass_time(t->env, DAY);
    assert_survives_gc(t, time);
    assert_locked(erase_row(t));
    const struct varve_schema again = {"t", &(struct varve_family){.name = "f"}, 1, true};
    assert_locked(varve_table_create(t->db, &again, &(struct varve_table *){NULL}, &test_error));
}

static void test_tables_lock_covers_that_table_until_its_past_is_old(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:0");
    assert_ok(set_policy(t, t->table, "all:0+lock:7d"));
    const int64_t time = overwrite(t);
    store_rig_reopen(t);
    assert_survives_gc(t, time);
    assert_int_not_equal(varve_readable_after(t->db, NULL, time), time);
    assert_locked(erase_row(t));
    assert_ok(varve_table_drop(t->table, &test_error));
    mem_env_pass_time(t->env, WEEK - HOUR);
    assert_ok(varve_snapshot_create(t->db, "s", VARVE_PRESENT, NULL, &test_error));
    assert_locked(varve_snapshot_delete(t->db, "s", &test_error));
    mem_env_pass_time(t->env, 2 * HOUR);
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
}

static void test_snapshot_stays_until_it_is_as_old_as_the_lock(void **state) {
    struct store_rig *const t = *state;
    retain(t, "all:forever+lock:7d");
    const int64_t time = overwrite(t);
    mem_env_pass_time(t->env, 2 * WEEK);
    assert_ok(varve_snapshot_create(t->db, "s", time, NULL, &test_error));
    mem_env_pass_time(t->env, WEEK - HOUR);
    assert_locked(varve_snapshot_delete(t->db, "s", &test_error));
    mem_env_pass_time(t->env, 2 * HOUR);
    assert_ok(varve_snapshot_delete(t->db, "s", &test_error));
}

static void test_secret_cannot_change(void **state) {
    struct store_rig *const t = *state;
    store_rig_encrypt(t, 2);
    retain(t, "all:0+lock:7d");
    assert_locked(varve_change_secret(t->db, slice_of_string("ransom"), &test_error));
    store_rig_reopen(t);
}

static int ignore_finding(void *context, const struct finding *finding, vv_error *err) {
    (void)context, (void)finding, (void)err;
    return 0;
}

/* The times may move, so it looks for the cell among all that can be read. */
static void assert_old_value_is_readable(struct store_rig *t) {
    (void)store_rig_gc(t);
    assert_int_equal(count_cells(t->table, &(struct varve_query){.kind = VARVE_SCAN_HISTORY}), 2);
    assert_int_equal(lock_of(t).age_ns, HOUR);
}

static void test_no_clock_trick_or_repair_ages_the_history_or_ends_the_wait(void **state) {
    struct store_rig *const t = *state;
    struct rng rng = rng_for_test(1);
    mem_env_pass_time(t->env, 100 * DAY);
    retain(t, "all:0+lock:1h");
    (void)overwrite(t);
    retain(t, "all:0");
    for (int i = 0; i < 5000; i++) {
        mem_env_step_wall_clock(t->env, VV_NS_PER_S * 9 / 10);
        (void)varve_now(t->db);
    }
    assert_old_value_is_readable(t);
    for (int round = 0; round < 40; round++) {
        const int64_t step = ((int64_t)rng_below(&rng, 480) - 240) * HOUR;
        const uint64_t trick = rng_below(&rng, 5);
        if (trick > 0) store_rig_close(t);
        mem_env_step_wall_clock(t->env, step);
        if (trick == 1) mem_env_reboot(t->env, MEM_LOSE_ALL);
        if (trick == 2) mem_env_sleep(t->env, DAY);
        if (trick == 3)
            assert_ok(rewind_clock(t->env, SLICE_EMPTY, &(struct rewind_outcome){0}, &test_error));
        if (trick == 4)
            assert_ok(fsck_repair(
                t->env, &(struct repair_options){.reporter.visit = ignore_finding}, &test_error));
        if (trick > 0) store_rig_open(t);
        (void)varve_now(t->db);
        mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
        assert_old_value_is_readable(t);
    }
    mem_env_pass_time(t->env, 3 * HOUR);
    assert_int_equal(lock_of(t).age_ns, 0);
}

static bool has_flag(struct env *env) {
    struct root root;
    assert_ok(root_load(env, &root, &test_error));
    return features_have(&root.features, FEATURE_HISTORY_LOCK);
}

static void test_lock_is_never_stored_without_its_flag(void **state) {
    for (uint64_t call = 1, was_cut = true; was_cut; call++) {
        struct store_rig *const t = *state;
        retain(t, "all:1h");
        assert_false(has_flag(t->env));
        mem_env_fail_call(t->env, call, MEM_FAULT_POWER_CUT);
        const int status = set_policy(t, NULL, "all:1h+lock:7d");
        was_cut = mem_env_disarm(t->env);
        store_rig_cut_power(t);
        store_rig_open(t);
        assert_true(status < 0 || lock_of(t).age_ns == WEEK);
        assert_true(lock_of(t).age_ns == 0 || has_flag(t->env));
        (void)store_rig_teardown(state);
        (void)store_rig_setup(state);
    }
}

static int copy(struct store_rig *from, struct env *to, bool overwrites) {
    return copy_store(from->db, to, &(struct replica_options){.overwrites = overwrites},
                      &(struct copy_result){0}, &test_error);
}

static struct store_rig open_clone(struct store_rig *t) {
    store_rig_close(t);
    struct store_rig clone = {.env = mem_env_clone(t->env), t->options, t->work};
    store_rig_open(t);
    store_rig_open(&clone);
    return clone;
}

static void free_clone(struct store_rig *clone) {
    store_rig_close(clone);
    mem_env_free(clone->env);
}

static void test_locked_replica_is_not_overwritten_by_another_copy(void **state) {
    struct store_rig *const t = *state;
    struct store_rig replica = {.env = mem_env_new(3), t->options, t->work};
    const int64_t time = overwrite(t);
    assert_ok(copy(t, replica.env, false));
    struct store_rig unlocked = open_clone(t);
    retain(t, "all:0+lock:7d");
    assert_ok(copy(t, replica.env, false));
    assert_true(has_flag(replica.env));

    assert_ok(erase_row(&unlocked));
    assert_locked(copy(&unlocked, replica.env, false));
    assert_locked(copy(&unlocked, replica.env, true));
    mem_env_pass_time(unlocked.env, VV_NS_PER_S);
    retain(&unlocked, "all:0+lock:7d");
    assert_locked(copy(&unlocked, replica.env, true));

    struct store_rig older = open_clone(t);
    mem_env_pass_time(t->env, HOUR);
    store_rig_put(t, "later", "value");
    assert_ok(copy(t, replica.env, false));
    assert_locked(copy(&older, replica.env, true));
    store_rig_open(&replica);
    assert_row_holds(&replica, "row", time, "old");
    assert_row_holds(&replica, "later", VARVE_PRESENT, "value");
    store_rig_close(t);
    assert_locked(copy(&replica, t->env, true));
    store_rig_open(t);
    free_clone(&older);
    free_clone(&unlocked);
    free_clone(&replica);
}

static void test_replica_follows_a_lock_that_has_ended_unseen(void **state) {
    struct store_rig *const t = *state;
    struct env *const replica = mem_env_new(3);
    retain(t, "all:0+lock:7d");
    (void)overwrite(t);
    assert_ok(copy(t, replica, false));
    retain(t, "all:0");
    mem_env_pass_time(t->env, WEEK + HOUR);
    assert_ok(erase_row(t));
    assert_ok(copy(t, replica, false));
    assert_null(mem_env_search(replica, slice_of_string("old")));
    mem_env_free(replica);
}

int main(void) {
    test_silence_log();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_has_the_lock_only_for_those_who_can_take_it),
        STORE_TEST(test_lock_outlasts_any_policy_and_only_by_its_age),
        STORE_TEST(test_max_evicts_only_what_is_not_locked),
        STORE_TEST(test_weakening_waits_and_can_be_called_off),
        STORE_TEST(test_lock_of_forever_never_ends),
        STORE_TEST(test_schema_changes_leave_the_locked_past),
        STORE_TEST(test_tables_lock_covers_that_table_until_its_past_is_old),
        STORE_TEST(test_snapshot_stays_until_it_is_as_old_as_the_lock),
        STORE_TEST(test_secret_cannot_change),
        STORE_TEST(test_no_clock_trick_or_repair_ages_the_history_or_ends_the_wait),
        STORE_TEST(test_lock_is_never_stored_without_its_flag),
        STORE_TEST(test_locked_replica_is_not_overwritten_by_another_copy),
        STORE_TEST(test_replica_follows_a_lock_that_has_ended_unseen),
    };
    return RUN_TESTS(tests);
}
