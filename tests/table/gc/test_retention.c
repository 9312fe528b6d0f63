/* Which times stay readable. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/vec.h"
#include "region/set_state.h"
#include "region/time_pins.h"
#include "table/db.h"
#include "tests/table/store_rig.h"

enum {
    MOST_MOMENTS = 1000
};

struct text {
    char at[24];
};

static struct text text_of(int64_t number) {
    struct text text;
    (void)snprintf(text.at, sizeof text.at, "%lld", (long long)number);
    return text;
}

static void test_months_of_history_thin_to_hours_and_then_days(void **state) {
    const int64_t step = 20 * VV_NS_PER_MINUTE;
    struct store_rig *const t = *state;
    mem_env_pass_time(t->env, step - MEM_ENV_START_NS % step + step / 2);
    int64_t now = 0;
    for (int i = 1; i <= 120 * 72; i++) {
        now = store_rig_put(t, "row", text_of(varve_now(t->db) / step).at);
        if (i % 100 == 0) (void)store_rig_gc(t);
        if (i % 3000 == 0) store_rig_reopen(t);
        mem_env_pass_time(t->env, step);
    }
    (void)store_rig_gc(t);
    now += step;
    for (int64_t time = now / step * step; time > MEM_ENV_START_NS + step; time -= step) {
        const int64_t age = now - time;
        const bool is_wanted = age < 48 * VV_NS_PER_HOUR ||
                               (age < 14 * VV_NS_PER_DAY && time % VV_NS_PER_HOUR == 0) ||
                               (age < 90 * VV_NS_PER_DAY && time % VV_NS_PER_DAY == 0);
        assert_int_equal(store_rig_can_read(t, time), is_wanted);
        if (is_wanted) assert_row_holds(t, "row", time, text_of(time / step - 1).at);
    }
}

/* Writes every half hour, and thins twice a day. */
static void write_for_days(struct store_rig *t, const char *zone, int days) {
    assert_sys(setenv("TZ", zone, 1));
    for (int i = 0; i < days * 48; i++) {
        mem_env_pass_time(t->env, VV_NS_PER_HOUR / 2);
        store_rig_put(t, "row", text_of(i).at);
        if (i % 24 == 0) (void)store_rig_gc(t);
    }
    (void)store_rig_gc(t);
}

static int day_of(int64_t time) {
    struct tm local;
    assert_non_null(localtime_r(&(time_t){time / VV_NS_PER_S}, &local));
    return local.tm_yday;
}

/* Summer time changes every ten days or so, at two in the morning or at midnight. */
static void test_day_is_kept_as_it_ended_locally(void **state) {
    static const char *const zones[] = {"CET-1CEST,J325,J335/3", "CST5CDT,J325/0,J335/1",
                                        "BRT3BRST,J325/0,J335/0", "NPT-5:45", "LINT-14"};
    for (size_t i = 0; i < VV_COUNT(zones); i++) {
        struct store_rig *const t = *state;
        store_rig_retain(t, "all:2h+hourly:2d+daily:90d");
        const int64_t step = 15 * VV_NS_PER_MINUTE;
        write_for_days(t, zones[i], 25);
        const int64_t end = varve_now(t->db) - 3 * VV_NS_PER_DAY;
        for (int64_t time = (MEM_ENV_START_NS / step + 2) * step; time < end; time += step)
            assert_int_equal(store_rig_can_read(t, time), day_of(time - 1) != day_of(time));
        (void)store_rig_teardown(state);
        (void)store_rig_setup(state);
    }
    assert_sys(setenv("TZ", "UTC0", 1));
}

/* Adds what is kept of the times between two. */
static void list_kept(struct store_rig *t, int64_t time, int64_t end, time_list *times) {
    while ((time = varve_readable_after(t->db, NULL, time + 1)) < end)
        assert_true(VEC_PUSH(times, time));
}

/* As 0.1.0 left them: UTC's midnights, without the nanosecond before each. */
static void unmark_days(struct store_rig *t) {
    struct rules *const rules = retention_hold_rules(t->db->regions);
    struct rules *const unmarked = rules_copy(rules);
    rules_release(rules);
    assert_non_null(unmarked);
    time_list *const kept = &unmarked->list.at[RULE_OF_STORE].readable.kept;
    size_t len = 0;
    for (size_t i = 0; i < kept->len; i++)
        if ((kept->at[i] + 1) % VV_NS_PER_HOUR != 0) kept->at[len++] = kept->at[i];
    kept->len = len;
    assert_int_equal(retention_adopt(t->db->regions, unmarked, &test_error), 1);
}

static void test_days_stay_when_the_zone_changes_or_was_not_heeded(void **state) {
    static const char *const zones[] = {"HST10", "JST-9", "GMT0BST,J335/1,J340", "UTC0"};
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:2h+hourly:2d+daily:90d");
    for (int day = 0; day < 6; day++) {
        write_for_days(t, "UTC0", 1);
        assert_ok(varve_snapshot_create(t->db, text_of(day).at, varve_now(t->db) - VV_NS_PER_HOUR,
                                        NULL, &test_error));
        mem_env_pass_time(t->env, 5 * VV_NS_PER_HOUR);
    }
    (void)store_rig_gc(t);
    unmark_days(t);
    time_list days = {0};
    int64_t zone_since = 0;
    for (size_t i = 0; i < VV_COUNT(zones); i++) {
        list_kept(t, zone_since, varve_now(t->db) - 2 * VV_NS_PER_DAY - VV_NS_PER_HOUR, &days);
        assert_true(days.len >= 6 + 6 * i);
        zone_since = varve_now(t->db);
        write_for_days(t, zones[i], 6);
        for (size_t j = 0; j < days.len; j++) assert_true(store_rig_can_read(t, days.at[j]));
    }
    VEC_FREE(&days);
}

static bool has_calendar_flag(const struct store_rig *t) {
    const struct features features = set_get_features(t->db->regions);
    return features_have(&features, FEATURE_CALENDAR_TIERS);
}

/* Writes twice a day, and thins every third day. */
static void write_for_weeks(struct store_rig *t, const char *const zones[static 2], int weeks) {
    for (int i = 0; i < weeks * 14; i++) {
        mem_env_pass_time(t->env, VV_NS_PER_DAY / 2);
        store_rig_put(t, "row", text_of(i).at);
        assert_sys(setenv("TZ", zones[i / 6 % 2], 1));
        if (i % 6 == 0) (void)store_rig_gc(t);
    }
    (void)store_rig_gc(t);
}

static void test_weeks_and_months_are_kept_as_they_ended_locally(void **state) {
    static const char *const zones[] = {"CET-1CEST,J325,J335/3", "BRT3BRST,J335/0,J20/0"};
    for (size_t i = 0; i < VV_COUNT(zones); i++) {
        struct store_rig *const t = *state;
        assert_false(has_calendar_flag(t));
        store_rig_retain(t, "all:2h+daily:3d+weekly:6w+monthly:1y");
        store_rig_reopen(t);
        assert_true(has_calendar_flag(t));
        write_for_weeks(t, (const char *const[]){zones[i], zones[i]}, 17);
        const int64_t now = varve_now(t->db);
        int kept = 0;
        for (int64_t time = (MEM_ENV_START_NS / VV_NS_PER_HOUR + 13) * VV_NS_PER_HOUR;
             time < now - 3 * VV_NS_PER_DAY; time += VV_NS_PER_HOUR) {
            struct tm day;
            assert_non_null(localtime_r(&(time_t){time / VV_NS_PER_S}, &day));
            const bool ends_week = day.tm_wday == 1 && time >= now - 42 * VV_NS_PER_DAY;
            const bool is_wanted =
                day_of(time - 1) != day_of(time) && (ends_week || day.tm_mday == 1);
            assert_int_equal(store_rig_can_read(t, time), is_wanted);
            kept += is_wanted;
        }
        assert_in_range(kept, 8, 10);
        (void)store_rig_teardown(state);
        (void)store_rig_setup(state);
    }
    assert_sys(setenv("TZ", "UTC0", 1));
}

/* As when a mount thins in one zone, and a nightly `varve gc` in another. */
static void test_weeks_stay_while_the_zone_goes_back_and_forth(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:2h+daily:9d+weekly:1y");
    write_for_weeks(t, (const char *const[]){"EST5", "CET-1"}, 10);
    assert_sys(setenv("TZ", "UTC0", 1));
    const int64_t week = 7 * VV_NS_PER_DAY;
    const int64_t first_monday = (MEM_ENV_START_NS / week + 1) * week + 4 * VV_NS_PER_DAY;
    for (int64_t monday = first_monday; monday < varve_now(t->db); monday += week)
        assert_true(store_rig_can_read(t, monday + 5 * VV_NS_PER_HOUR) ||
                    store_rig_can_read(t, monday - VV_NS_PER_HOUR));
}

static void test_struct_without_weeks_and_months_leaves_them_as_they_are(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:2h+weekly:6w+monthly:1y");
    struct varve_policy basic;
    (void)varve_retention_get(t->db, NULL, &basic);
    basic.daily_ns = 9 * VV_NS_PER_DAY;
    assert_ok(varve_retention_set(t->db, NULL, &basic, &test_error));
    struct varve_retention policy;
    char text[VARVE_RETENTION_TEXT_SIZE];
    (void)varve_retention_get_tiers(t->db, NULL, &policy);
    varve_retention_format(&policy, 0, text);
    assert_string_equal(text, "all:2h+daily:9d+weekly:42d+monthly:365d");
    assert_fails_saying(varve_policy_parse(text, &basic, &test_error), -EINVAL,
                        "varve_retention_parse");
}

static void test_each_of_a_memstores_many_versions_can_be_read(void **state) {
    static int64_t times[100000];
    struct store_rig *const t = *state;
    for (size_t i = 0; i < VV_COUNT(times); i++)
        times[i] = store_rig_put(t, "row", text_of((int64_t)i).at);
    assert_int_equal(store_rig_status(t).history_bytes, 0);
    assert_row_holds(t, "row", times[0] - 1, NULL);
    for (size_t i = 0; i < VV_COUNT(times); i++)
        assert_row_holds(t, "row", times[i], text_of((int64_t)i).at);
}

static void test_state_that_lasted_into_a_tier_stays_however_old_it_is(void **state) {
    struct store_rig *const t = *state;
    store_rig_put(t, "row", "for a year");
    for (int week = 0; week < 52; week++) {
        mem_env_pass_time(t->env, 7 * VV_NS_PER_DAY);
        (void)store_rig_gc(t);
    }
    const int64_t change = store_rig_put(t, "row", "new");
    mem_env_pass_time(t->env, 80 * VV_NS_PER_DAY);
    (void)store_rig_gc(t);
    assert_false(store_rig_can_read(t, change - 1));
    assert_row_holds(t, "row", varve_readable_before(t->db, NULL, change - 1), "for a year");
    mem_env_pass_time(t->env, 11 * VV_NS_PER_DAY);
    (void)store_rig_gc(t);
    assert_int_equal(varve_readable_before(t->db, NULL, change - 1), 0);
}

static void test_hour_shows_a_commit_made_on_the_hour(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:0+hourly:forever");
    mem_env_pass_time(t->env, VV_NS_PER_HOUR - MEM_ENV_START_NS % VV_NS_PER_HOUR);
    const int64_t hour = store_rig_put(t, "row", "on the hour");
    assert_int_equal(hour % VV_NS_PER_HOUR, 0);
    mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
    store_rig_put(t, "row", "later");
    (void)store_rig_gc(t);
    assert_row_holds(t, "row", hour, "on the hour");
}

static void test_table_with_its_own_policy_ignores_the_stores(void **state) {
    struct store_rig *const t = *state;
    const struct varve_policy forever = {.all_ns = VARVE_FOREVER};
    assert_ok(varve_retention_set(t->db, t->table, &forever, &test_error));
    store_rig_retain(t, "all:0");
    const int64_t first = store_rig_put(t, "row", "first");
    store_rig_put(t, "row", "second");
    store_rig_reopen(t);
    (void)store_rig_gc(t);
    assert_int_equal(varve_readable_before(t->db, NULL, first), 0);
    assert_row_holds(t, "row", first, "first");
    const struct varve_policy capped = {.max_bytes = 1};
    assert_fails_saying(varve_retention_set(t->db, t->table, &capped, &test_error), -EINVAL, "max");
}

static void test_scan_of_changes_checks_and_pins_its_earlier_time(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:0");
    const int64_t since = store_rig_put(t, "row", "old");
    store_rig_put(t, "row", "new");
    struct varve_query query = {.kind = VARVE_SCAN_CHANGES, .since = since};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(t->table, &query, &scan, &test_error));
    (void)store_rig_gc(t);
    assert_row_holds(t, "row", since, "old");
    varve_scan_close(scan);
    (void)store_rig_gc(t);
    assert_fails_saying(varve_scan_open(t->table, &query, &scan, &test_error), -ERANGE, "removed");
    query.since = varve_now(t->db) + VV_NS_PER_DAY;
    assert_fails_saying(varve_scan_open(t->table, &query, &scan, &test_error), -ERANGE, "future");
}

static void test_pin_keeps_a_time_and_its_blobs_until_it_goes(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:0");
    const int64_t first = store_rig_put_blob(t, "row", 1, 5000);
    struct varve_pin *pin = NULL;
    assert_ok(varve_pin(t->db, NULL, first, &pin, &test_error));
    store_rig_put_blob(t, "row", 2, 5000);
    (void)store_rig_gc(t);
    const struct varve_blob blob = assert_row_holds_blob(t, "row", first, 1);
    const struct varve_column copy = column_in("copy");
    varve_put_reference(t->batch, t->table, &copy, VARVE_AUTO_VERSION, &blob);
    varve_unpin(pin);
    (void)store_rig_gc(t); /* Only the open batch refers to the blob. */
    assert_fails(varve_pin(t->db, NULL, first, &pin, &test_error), -ERANGE);
    assert_fails(varve_snapshot_create(t->db, "s", first, NULL, &test_error), -ERANGE);
    store_rig_commit(t);
    (void)assert_row_holds_blob(t, "copy", VARVE_PRESENT, 1);

    store_rig_put(t, "copy", "");
    (void)store_rig_gc(t);
    varve_put_reference(t->batch, t->table, &copy, VARVE_AUTO_VERSION, &blob);
    assert_fails(varve_batch_commit(t->batch, NULL, &test_error), -ESTALE);
    store_rig_put_blob(t, "again", 1, 5000);
    (void)assert_row_holds_blob(t, "again", VARVE_PRESENT, 1);
}

/* The first save may have lasted, so a snapshot of what it removed could be lost at the next
 * open. */
static void test_time_stays_removed_when_saving_that_fails_twice(void **state) {
    struct store_rig *const t = *state;
    store_rig_retain(t, "all:0");
    const int64_t first = store_rig_put(t, "row", "first");
    store_rig_put(t, "row", "second");
    assert_ok(varve_flush(t->db, &test_error));
    for (uint64_t call = 1; store_rig_can_read(t, first); call++) {
        mem_env_fail_call(t->env, call, MEM_FAULT_EIO);
        assert_fails(varve_gc(t->db, NULL, &test_error), -EIO);
    }
    mem_env_fail_call(t->env, 1, MEM_FAULT_ENOSPC);
    const struct varve_policy policy = {.all_ns = VV_NS_PER_S};
    assert_fails(varve_retention_set(t->db, NULL, &policy, &test_error), -ENOSPC);
    assert_false(store_rig_can_read(t, first));
}

struct moments {
    VEC(int64_t) times;
};

static int note_moment(void *context, int64_t time) {
    return !VEC_PUSH(&((struct moments *)context)->times, time);
}

static struct moments list_moments(struct store_rig *t) {
    struct moments m = {0};
    assert_int_equal(varve_moment_list(t->db, MOST_MOMENTS, note_moment, &m, &test_error), 0);
    for (size_t i = 0; i < m.times.len; i++) {
        assert_true(i == 0 || m.times.at[i - 1] < m.times.at[i]);
        assert_true(store_rig_can_read(t, m.times.at[i]));
    }
    return m;
}

static void test_moments_show_each_changed_second_once(void **state) {
    struct store_rig *const t = *state;
    for (int i = 0; i < 5; i++) {
        store_rig_put(t, "row", "soon replaced");
        store_rig_put(t, "row", text_of(i).at);
        mem_env_pass_time(t->env, VV_NS_PER_MINUTE);
    }
    assert_ok(varve_sync(t->db, &test_error));
    store_rig_cut_power(t);
    store_rig_open(t);
    struct moments m = list_moments(t);
    assert_int_equal(m.times.len, 5);
    for (size_t i = 0; i < m.times.len; i++)
        assert_row_holds(t, "row", m.times.at[i], text_of((int64_t)i).at);
    VEC_FREE(&m.times);
}

static void test_many_moments_are_thinned_and_the_newest_least(void **state) {
    struct store_rig *const t = *state;
    const int64_t step = 10 * VV_NS_PER_S;
    for (int i = 0; i < 30000; i++) {
        mem_env_pass_time(t->env, step);
        store_rig_put(t, "row", "x");
    }
    for (int round = 0; round < 2; round++) {
        struct moments m = list_moments(t);
        assert_in_range(m.times.len, MOST_MOMENTS / 4, MOST_MOMENTS);
        assert_true(m.times.len > 20);
        assert_true(m.times.at[0] < MEM_ENV_START_NS + 2 * VV_NS_PER_HOUR);
        assert_true(m.times.at[m.times.len - 20] > MEM_ENV_START_NS + (30000 - 20) * step);
        VEC_FREE(&m.times);
        (void)store_rig_gc(t);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORE_TEST(test_months_of_history_thin_to_hours_and_then_days),
        STORE_TEST(test_day_is_kept_as_it_ended_locally),
        STORE_TEST(test_days_stay_when_the_zone_changes_or_was_not_heeded),
        STORE_TEST(test_weeks_and_months_are_kept_as_they_ended_locally),
        STORE_TEST(test_weeks_stay_while_the_zone_goes_back_and_forth),
        STORE_TEST(test_struct_without_weeks_and_months_leaves_them_as_they_are),
        STORE_TEST(test_each_of_a_memstores_many_versions_can_be_read),
        STORE_TEST(test_state_that_lasted_into_a_tier_stays_however_old_it_is),
        STORE_TEST(test_hour_shows_a_commit_made_on_the_hour),
        STORE_TEST(test_table_with_its_own_policy_ignores_the_stores),
        STORE_TEST(test_scan_of_changes_checks_and_pins_its_earlier_time),
        STORE_TEST(test_pin_keeps_a_time_and_its_blobs_until_it_goes),
        STORE_TEST(test_time_stays_removed_when_saving_that_fails_twice),
        STORE_TEST(test_moments_show_each_changed_second_once),
        STORE_TEST(test_many_moments_are_thinned_and_the_newest_least),
    };
    test_silence_log();
    return RUN_TESTS(tests);
}
