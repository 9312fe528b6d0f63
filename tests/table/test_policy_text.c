#include "tests/support/test.h"

static struct varve_retention parsed(const char *text) {
    struct varve_retention policy;
    assert_ok(varve_retention_parse(text, &policy, &(int64_t){0}, &test_error));
    return policy;
}

static void test_policy_has_the_durations_and_size_that_it_spells(void **state) {
    (void)state;
    const struct varve_retention policy = parsed("all:90m+hourly:2w+daily:forever+max:3G");
    assert_int_equal(policy.all_ns, 90 * VV_NS_PER_MINUTE);
    assert_int_equal(policy.hourly_ns, 14 * VV_NS_PER_DAY);
    assert_int_equal(policy.daily_ns, VARVE_FOREVER);
    assert_int_equal(policy.max_bytes, UINT64_C(3) << 30);
}

static void test_policy_is_written_in_one_way_that_reads_back(void **state) {
    (void)state;
    static const char *const spellings[][2] = {
        {"all:48h+hourly:14d+daily:90d", "all:48h+hourly:14d+daily:90d"},
        {"all:0", "all:0"},
        {"ALL:Forever", "all:forever"},
        {" daily: 1y + all:120s ", "all:2m+daily:365d"},
        {"all:72H+hourly:0+max:2048M", "all:3d+max:2G"},
        {"all:61s+max:1048577", "all:61s+max:1048577B"},
        {"all:1.5h+hourly:7days+daily: 2 Weeks", "all:90m+hourly:7d+daily:14d"},
        {"all:1h30m+monthly:forever+weekly:6mo", "all:90m+weekly:180d+monthly:forever"},
        {"all:1 hour and 30 min+max:1.5T", "all:90m+max:1536G"},
        {"all:an hour+max:500\xc2\xa0MB", "all:1h+max:500M"},
        {"all:0+max:2GiB", "all:0+max:2G"},
        {"all:0+max:.5 petabytes", "all:0+max:512T"},
        {"all:0+max:200b", "all:0+max:200B"},
    };
    for (size_t i = 0; i < VV_COUNT(spellings); i++) {
        const struct varve_retention policy = parsed(spellings[i][0]);
        char text[VARVE_RETENTION_TEXT_SIZE];
        varve_retention_format(&policy, 0, text);
        assert_string_equal(text, spellings[i][1]);
        const struct varve_retention again = parsed(text);
        assert_memory_equal(&again, &policy, sizeof policy);
    }
}

static void test_bad_policy_is_refused_with_its_cause(void **state) {
    (void)state;
    static const char *const refusals[][2] = {
        {"", "is not all:"},
        {"all", "is not all:"},
        {"all:1h+", "is not all:"},
        {"yearly:1y", "'yearly'"},
        {"all:", "not a duration"},
        {"all:5", "no unit; write 5h"},
        {"all:-1h", "not a duration"},
        {"all:1,5h", "comma"},
        {"all:0.5s", "whole number of seconds"},
        {"all:30m1h", "not a duration"},
        {"all:1y6M", "ambiguous"},
        {"all:1h+max:200", "no unit; write 200M, 200G"},
        {"all:1h+max:1,5G", "comma"},
        {"all:1h+max:0G", "one byte or more"},
        {"all:1h+max:9000P", "too large"},
        {"all:1hh", "not a duration"},
        {"all:6M", "ambiguous"},
        {"all:1h+all:2h", "twice"},
        {"max:200G", "needs an all:"},
        {"all:1h+max:lots", "max"},
        {"all:999y", "too long"},
        {"all:99999999999999999999s", "too long"},
    };
    for (size_t i = 0; i < VV_COUNT(refusals); i++) {
        struct varve_retention policy;
        assert_true(varve_retention_parse(refusals[i][0], &policy, &(int64_t){0}, &test_error) < 0);
        assert_contains(test_error.msg, refusals[i][1]);
    }
}

static bool shortens(const char *from, const char *to) {
    return varve_retention_shortens((struct varve_retention[]){parsed(from)},
                                    (struct varve_retention[]){parsed(to)});
}

static void test_policy_shortens_if_any_time_would_go_sooner(void **state) {
    (void)state;
    assert_true(shortens("all:2h", "all:1h+hourly:forever"));
    assert_true(shortens("all:1h+hourly:9d", "all:1h+daily:9d"));
    assert_true(shortens("all:1h+daily:9d", "all:8d"));
    assert_true(shortens("all:1h", "all:forever+max:1T"));
    assert_true(shortens("all:1h+weekly:1y", "all:1h+monthly:forever"));
    assert_true(shortens("all:1h+monthly:1y", "all:1h+weekly:forever"));
    assert_false(shortens("all:1h+weekly:1y+monthly:1y", "all:1h+daily:1y"));
    assert_false(shortens("all:1h+hourly:2d+daily:9d", "all:9d"));
    assert_false(shortens("all:1h+max:1G", "all:1h+max:1G"));
    assert_false(shortens("all:1h+max:1G", "all:1h"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_policy_has_the_durations_and_size_that_it_spells),
        cmocka_unit_test(test_policy_is_written_in_one_way_that_reads_back),
        cmocka_unit_test(test_bad_policy_is_refused_with_its_cause),
        cmocka_unit_test(test_policy_shortens_if_any_time_would_go_sooner),
    };
    return RUN_TESTS(tests);
}
