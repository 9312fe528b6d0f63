#include "tests/support/test.h"

static struct varve_policy parsed(const char *text) {
    struct varve_policy policy;
    assert_ok(varve_policy_parse(text, &policy, &test_error));
    return policy;
}

static void test_policy_has_the_durations_and_size_that_it_spells(void **state) {
    (void)state;
    const struct varve_policy policy = parsed("all:90m+hourly:2w+daily:forever+max:3G");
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
        {"all:61s+max:1025", "all:61s+max:1025B"},
    };
    for (size_t i = 0; i < VV_COUNT(spellings); i++) {
        const struct varve_policy policy = parsed(spellings[i][0]);
        char text[VARVE_POLICY_TEXT_SIZE];
        varve_policy_format(&policy, text);
        assert_string_equal(text, spellings[i][1]);
        const struct varve_policy again = parsed(text);
        assert_memory_equal(&again, &policy, sizeof policy);
    }
}

static void test_bad_policy_is_refused_with_its_cause(void **state) {
    (void)state;
    static const char *const refusals[][2] = {
        {"", "is not all:"},
        {"all", "is not all:"},
        {"all:1h+", "is not all:"},
        {"weekly:1y", "'weekly'"},
        {"all:", "not a duration"},
        {"all:5", "not a duration"},
        {"all:-1h", "not a duration"},
        {"all:1.5h", "not a duration"},
        {"all:1hh", "not a duration"},
        {"all:6M", "ambiguous"},
        {"all:1h+all:2h", "twice"},
        {"max:200G", "needs an all:"},
        {"all:1h+max:lots", "max"},
        {"all:999y", "too long"},
        {"all:99999999999999999999s", "too long"},
    };
    for (size_t i = 0; i < VV_COUNT(refusals); i++) {
        struct varve_policy policy;
        assert_true(varve_policy_parse(refusals[i][0], &policy, &test_error) < 0);
        assert_contains(test_error.msg, refusals[i][1]);
    }
}

static bool shortens(const char *from, const char *to) {
    return varve_policy_shortens((struct varve_policy[]){parsed(from)},
                                 (struct varve_policy[]){parsed(to)});
}

static void test_policy_shortens_if_any_time_would_go_sooner(void **state) {
    (void)state;
    assert_true(shortens("all:2h", "all:1h+hourly:forever"));
    assert_true(shortens("all:1h+hourly:9d", "all:1h+daily:9d"));
    assert_true(shortens("all:1h+daily:9d", "all:8d"));
    assert_true(shortens("all:1h", "all:forever+max:1T"));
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
