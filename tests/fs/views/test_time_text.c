/* Spellings of time. */
#include <stdlib.h>

#include "fs/views/time_text.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

#define S VV_NS_PER_S
#define MIDNIGHT INT64_C(1798156800) /* 2026-12-25T00:00Z */
#define EVENING (MIDNIGHT + 17 * 3600 + 30 * 60)
#define NOW (EVENING * S + 42)

/* Spelled as rules, so that no zone database is needed. */
#define BERLIN "CET-1CEST,M3.5.0,M10.5.0/3"
#define HAVANA "CST5CDT,M3.2.0/0,M11.1.0/1" /* Skips one midnight, and repeats another. */

static void assert_time(const char *text, enum time_kind kind, int64_t ns) {
    struct parsed_time got = {0};
    const int rc = time_parse(text, NOW, &got, &test_error);
    if (rc != 1 || got.kind != kind || got.ns != ns)
        test_fail("'%s' gives %d, kind %d, %lld", text, rc, got.kind, (long long)got.ns);
}

static int parse(const char *text) {
    struct parsed_time ignored;
    return time_parse(text, NOW, &ignored, &test_error);
}

static void assert_all_give(int result, const char *const texts[]) {
    for (; *texts; texts++)
        if (parse(*texts) != result) test_fail("'%s' gives %d", *texts, parse(*texts));
}

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

static void test_times_with_a_zone_ignore_the_local_one(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    assert_time("2026-12-25T17-30-05.123456789Z", TIME_ABSOLUTE, (EVENING + 5) * S + 123456789);
    assert_time("2026-12-25T17:30:05,5Z", TIME_ABSOLUTE, (EVENING + 5) * S + S / 2);
    assert_time("2026-12-25T17:30:00.0000000019Z", TIME_ABSOLUTE, EVENING * S + 1);
    assert_time("@1798219800.25", TIME_ABSOLUTE, EVENING * S + S / 4);
    const char *const *same = TEXTS(
        "2026-12-25T17:30Z", "2026-12-25T18:30:00+01:00", "2026-12-25T12-30-00-05:00",
        "2026-12-25T12:30-05", "2026-12-25T23+0530", "2026-12-25T14-03:30",
        "2026-12-25 18:30:00.000 +0100", "2026-12-26T05:30+12", "20261225T173000Z", "@1798219800");
    for (; *same; same++) assert_time(*same, TIME_ABSOLUTE, EVENING * S);
}

static void test_times_without_a_zone_are_local(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    const int64_t midnight = MIDNIGHT - 3600;
    assert_time("2026-12-25 18:30", TIME_ABSOLUTE, EVENING * S);
    assert_time("2026-12-25T18-05", TIME_ABSOLUTE, (EVENING - 25 * 60) * S);
    assert_time("2026-12-25T01", TIME_ABSOLUTE, MIDNIGHT * S);
    assert_time("2026-12-25", TIME_ABSOLUTE, midnight * S);
    assert_time("20261225", TIME_ABSOLUTE, midnight * S);
    assert_time("2026-12", TIME_ABSOLUTE, (midnight - 24 * 86400) * S);
    assert_time("2027", TIME_ABSOLUTE, (midnight + 7 * 86400) * S);
}

static void assert_same_time(const char *local, const char *utc) {
    struct parsed_time wanted;
    assert_int_equal(time_parse(utc, NOW, &wanted, &test_error), 1);
    assert_time(local, TIME_ABSOLUTE, wanted.ns);
}

static void test_local_time_that_is_skipped_or_repeated_needs_an_offset(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    assert_same_time("2026-03-29 01:59:59", "2026-03-29T00:59:59Z");
    assert_fails_saying(parse("2026-03-29 02:00"), -EINVAL, "skips");
    assert_same_time("2026-03-29 03:00", "2026-03-29T01:00Z");
    assert_same_time("2026-10-25 01:59:59", "2026-10-24T23:59:59Z");
    assert_fails_saying(parse("2026-10-25 02:30"), -EINVAL, "add an offset");
    assert_same_time("2026-10-25 03:00", "2026-10-25T02:00Z");
}

static void test_hour_that_is_being_repeated_is_not_taken_for_yesterdays(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    struct parsed_time now;
    struct parsed_time got;
    assert_int_equal(time_parse("2026-10-25 02:10 CET", NOW, &now, &test_error), 1);
    assert_fails_saying(time_parse("02:30", now.ns, &got, &test_error), -EINVAL, "repeats");
    assert_int_equal(time_parse("02:30 CEST", now.ns, &got, &test_error), 1);
    assert_int_equal(now.ns - got.ns, 40 * VV_NS_PER_MINUTE);
}

static void test_date_is_its_first_instant_whatever_becomes_of_midnight(void **state) {
    (void)state;
    assert_sys(setenv("TZ", HAVANA, 1));
    assert_same_time("2026-03-08", "2026-03-08T05:00Z");
    assert_same_time("2026-11-01", "2026-11-01T04:00Z");
}

static void test_relative_times_count_back_from_now(void **state) {
    (void)state;
    assert_time("now", TIME_NOW, NOW);
    assert_time("0s-ago", TIME_RELATIVE, NOW);
    assert_time("90s-ago", TIME_RELATIVE, NOW - 90 * S);
    assert_time("10m-ago", TIME_RELATIVE, NOW - 600 * S);
    assert_time("2h-ago", TIME_RELATIVE, NOW - 7200 * S);
    assert_time("yesterday", TIME_RELATIVE, NOW - 86400 * S);
    assert_time("3d-ago", TIME_RELATIVE, NOW - 3 * 86400 * S);
    assert_time("1w-ago", TIME_RELATIVE, NOW - 7 * 86400 * S);
}

static void test_ages_are_read_as_people_type_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int64_t minutes;
    } ages[] = {
        {"2 hours ago", 120},    {"10min-ago", 10},   {"1H-ago", 60},
        {"1h30m-ago", 90},       {"1H30M-ago", 90},   {"1y-ago", 365 * 1440},
        {"an hour ago", 60},     {"1.5h ago", 90},    {"half an hour ago", 30},
        {"2.hours.ago", 120},    {"2daysago", 2880},  {" Two\xc2\xa0Weeks  Ago\n", 14 * 1440},
        {"7days", 7 * 1440},     {"-2h", 120},        {"1 day, 2 hours ago", 26 * 60},
        {"last week", 7 * 1440}, {"Yesterday", 1440}, {"3 months ago", 90 * 1440}};
    for (size_t i = 0; i < VV_COUNT(ages); i++)
        assert_time(ages[i].text, TIME_RELATIVE, NOW - ages[i].minutes * 60 * S);
    assert_time("Now", TIME_NOW, NOW);
}

/* It is Friday, 25 December, 18:30 in Berlin. */
static void test_time_that_recurs_is_the_last_that_has_come(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    static const char *const pairs[][2] = {
        {"today", "2026-12-25"},
        {"06:16", "2026-12-25 06:16"},
        {"6:16:30.5", "2026-12-25 06:16:30.5"},
        {"18:30", "2026-12-25 18:30"},
        {"18:31", "2026-12-24 18:31"},
        {"17:31 UTC", "2026-12-24 18:31"},
        {"5pm", "2026-12-25 17:00"},
        {"12:05\xe2\x80\xaf"
         "AM",
         "2026-12-25 00:05"},
        {"noon", "2026-12-25 12:00"},
        {"today 23:00", "2026-12-25 23:00"},
        {"Yesterday 17:00", "2026-12-24 17:00"},
        {"yesterday-17:00", "2026-12-24 17:00"},
        {"yesterday at 5 p.m.", "2026-12-24 17:00"},
        {"5pm yesterday", "2026-12-24 17:00"},
        {"monday", "2026-12-21"},
        {"last Mon 9am", "2026-12-21 09:00"},
        {"friday", "2026-12-25"},
        {"last mon", "2026-12-21"},
        {"last friday", "2026-12-18"},
        {"friday 19:00", "2026-12-18 19:00"},
        {"sunday", "2026-12-20"},
        {"Jul  4 10:00", "2026-07-04 10:00"},
        {"26 December", "2025-12-26"},
        {"29th of Feb", "2024-02-29"},
    };
    for (size_t i = 0; i < VV_COUNT(pairs); i++) {
        struct parsed_time wanted;
        assert_int_equal(time_parse(pairs[i][1], NOW, &wanted, &test_error), 1);
        assert_time(pairs[i][0], TIME_RECURRING, wanted.ns);
    }
}

static void test_dates_are_read_as_programs_print_them(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    const char *const *same = TEXTS(
        "2026-12-25 17:30 UTC", "Fri Dec 25 18:30:00 CET 2026", "Fri Dec 25 05:30:00 PM UTC 2026",
        "Fri 25 Dec 2026 12:30:00 PM EST", "Fri 25 Dec 17:30:00 GMT 2026",
        "Fri Dec 25 20:30:00 +03 2026", "Fri, 25 Dec 2026 17:30:00 +0000",
        "Fri Dec 25 09:30:00 2026 -0800", "Fri Dec 25 18:30:00 2026",
        "2026-12-25 18:30:00.000000000 +0100", "December 25, 2026 at 6:30 PM", "25.12.2026 18:30",
        "12/25/2026 6:30pm", "25/12/2026 18:30", "2026/12/25 18:30");
    for (; *same; same++) assert_time(*same, TIME_ABSOLUTE, EVENING * S);
    assert_same_time("20261225T12-05", "2026-12-25T17Z");
    assert_same_time("Sun Oct 25 02:30:00 CEST 2026", "2026-10-25T00:30Z");
    assert_same_time("Sun Oct 25 02:30:00 CET 2026", "2026-10-25T01:30Z");
    assert_sys(setenv("TZ", "IST-5:30", 1));
    assert_time("Fri Dec 25 23:00:00 IST 2026", TIME_ABSOLUTE, EVENING * S);
    assert_sys(setenv("TZ", "PST-8", 1)); /* Manila's. */
    assert_time("Sat Dec 26 01:30:00 PST 2026", TIME_ABSOLUTE, EVENING * S);
}

static void test_ambiguous_time_is_refused_with_its_cause(void **state) {
    (void)state;
    assert_sys(setenv("TZ", BERLIN, 1));
    static const char *const refusals[][2] = {
        {"03/04/2026", "write 2026-04-03 or 2026-03-04"},
        {"25/12/26", "century"},
        {"1M-ago", "minutes as min, and months as mo"},
        {"1y6m-ago", "minutes as min, and months as mo"},
        {"1,5h ago", "comma"},
        {"2026-03-04 10:00 IST", "'IST' names no zone, or several"},
        {"Mon Dec 25 2026", "not that day of the week"},
        {"25:00", "no time of the calendar"},
        {"30 Feb", "no time of the calendar"},
    };
    for (size_t i = 0; i < VV_COUNT(refusals); i++)
        assert_fails_saying(parse(refusals[i][0]), -EINVAL, refusals[i][1]);
}

static void test_times_out_of_range_or_off_the_calendar_are_refused(void **state) {
    (void)state;
    assert_time("@0.000000001", TIME_ABSOLUTE, 1);
    assert_time("@9223372036.854775807", TIME_ABSOLUTE, INT64_MAX);
    assert_all_give(-ERANGE, TEXTS("@0", "@-1", "@-0.5", "@9223372036.854775808",
                                   "@99999999999999999999999", "99999999999999999999999w-ago",
                                   "3000w-ago", "1969-12-31T23:59Z", "0000-01-01", "9999-12-31"));
    assert_same_time("2028-02-29T23:00-01", "2028-03-01T00Z");
    assert_all_give(-EINVAL, TEXTS("2026-02-29", "2026-13-01", "2026-00-10", "2026-12-00",
                                   "2026-12-25T24:01Z", "2026-12-25T17:60Z", "2026-12-25T17:30:61Z",
                                   "2026-12-25T17:30+24", "2026-12-25T17:30+01:60"));
}

static void test_other_text_is_no_time(void **state) {
    (void)state;
    assert_all_give(0, TEXTS("", "@", "@1.", "@1x", "nowhere", "m-ago", "10x-ago", "ago", "last",
                             "monday-1", "monday backup", "may", "1.2", "202612251730",
                             "2026-12-25_1730", "7", "0042", "202612", "12345678",
                             "2026-12-25-before", "2026-12-25T17:30Zx", "2026-12-25 old", "v2026"));
}

static void test_printed_times_sort_and_read_back(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    char previous[TIME_TEXT_SIZE];
    int64_t previous_ns = NOW;
    time_format(previous_ns, previous);
    assert_string_equal(previous, "2026-12-25T17-30-00.000000042Z");
    for (int i = 0; i < 2000; i++) {
        const int64_t ns = (int64_t)(rng_next(&rng) >> 1 | 1);
        char text[TIME_TEXT_SIZE];
        time_format(ns, text);
        assert_time(text, TIME_ABSOLUTE, ns);
        assert_int_equal(strcmp(text, previous) < 0, ns < previous_ns);
        memcpy(previous, text, sizeof text);
        previous_ns = ns;
    }
}

static void test_snapshot_name_must_suit_a_directory_and_not_be_reserved(void **state) {
    (void)state;
    assert_ok(snapshot_name_check("2026-12-25 before the upgrade", &test_error));
    const char *const *good = TEXTS("today", "monday", "06:16", "Now", "1y-ago", "2026-1-5", "0042",
                                    "2026-12-25 17:30 UTC", "2026-12-25T17-30-0500");
    for (; *good; good++) assert_ok(snapshot_name_check(*good, &test_error));
    const char *const *bad =
        TEXTS("", ".", "..", "a/b", "now", "1w-ago", "@0", "2026-02-30", "2026", "yesterday",
              "20261225T1630Z", "2026-12-25 17:30:05.5 +0100");
    for (; *bad; bad++) assert_fails(snapshot_name_check(*bad, &test_error), -EINVAL);
    char name[VARVE_MAX_NAME + 2] = "";
    memset(name, 'x', VARVE_MAX_NAME + 1);
    assert_fails(snapshot_name_check(name, &test_error), -ENAMETOOLONG);
    assert_ok(snapshot_name_check(name + 1, &test_error));
}

static void test_words_that_scripts_give_to_snapshots_are_bare(void **state) {
    (void)state;
    const char *const *bare = TEXTS("monday", "Mon", "noon", "5pm", "1d", "24h", "dec25",
                                    "last-week", "mon-17:00", "25.12.2026", "2026-12-25T1730");
    for (; *bare; bare++) assert_true(parse(*bare) == 1 && time_is_bare_word(*bare));
    const char *const *evident =
        TEXTS("2 hours ago", "10min-ago", "1H-ago", "1h30m-ago", "1y-ago", "today", "06:16", "-2h",
              "Yesterday 17:00", "yesterday-17:00", "2026-03-04 10:00 UTC", "7days", "last monday",
              "Now", "12/25/2026", "2026-12", "@1");
    for (; *evident; evident++) assert_true(parse(*evident) == 1 && !time_is_bare_word(*evident));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times_with_a_zone_ignore_the_local_one),
        cmocka_unit_test(test_times_without_a_zone_are_local),
        cmocka_unit_test(test_local_time_that_is_skipped_or_repeated_needs_an_offset),
        cmocka_unit_test(test_hour_that_is_being_repeated_is_not_taken_for_yesterdays),
        cmocka_unit_test(test_date_is_its_first_instant_whatever_becomes_of_midnight),
        cmocka_unit_test(test_relative_times_count_back_from_now),
        cmocka_unit_test(test_ages_are_read_as_people_type_them),
        cmocka_unit_test(test_time_that_recurs_is_the_last_that_has_come),
        cmocka_unit_test(test_dates_are_read_as_programs_print_them),
        cmocka_unit_test(test_ambiguous_time_is_refused_with_its_cause),
        cmocka_unit_test(test_times_out_of_range_or_off_the_calendar_are_refused),
        cmocka_unit_test(test_other_text_is_no_time),
        cmocka_unit_test(test_printed_times_sort_and_read_back),
        cmocka_unit_test(test_snapshot_name_must_suit_a_directory_and_not_be_reserved),
        cmocka_unit_test(test_words_that_scripts_give_to_snapshots_are_bare),
    };
    return RUN_TESTS(tests);
}
