/* Times and numbers, as versions and as parts of keys. */
#include "tests/tools/import/import_rig.h"

#define FLAGS "--key id --family f --version-column at"
#define MORNING "1794647100000" /* 2026-11-14T09:05Z */

struct spelling {
    const char *text;
    const char *flags;
    const char *wanted; /* A version, or words of a message. */
};

static struct path file_with(const char *text) {
    return path_format("id|at|v\nr|%s|x\n", text);
}

static void assert_versions(const struct spelling *spellings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct spelling *const s = &spellings[i];
        const struct path table = path_format("t%zu", i);
        import(table.text, file_with(s->text).text, path_format(FLAGS " %s", s->flags).text);
        const char *const got = versions_of(table.text);
        if (strcmp(got, path_format("r f:v %s x\n", s->wanted).text) != 0) {
            test_fail("'%s' gives %s", s->text, got);
        }
    }
}

static void test_times_are_read_as_people_and_programs_write_them(void **state) {
    (void)state;
    static const char *const mornings[] = {
        "2026-11-14 9:05",
        "2026-11-14 09:05:00 UTC",
        "2026/11/14 09:05:00",
        "2026.11.14 9:05",
        "2026-11-14t09:05z",
        "2026-11-14T09-05-00.000000000Z",
        "2026-11-14T04-05-00-05:00",
        "2026-11-14T04:05-05",
        "2026-11-14 14:35:00+05:30",
        "2026-11-14 10:05:00 +0100 CET",
        "2026-11-14 1:05 AM PST",
        "2026-11-14 11:05 GMT+2",
        "20261114T090500Z",
        "2026-Nov-14 9:05",
        "14.11.2026 09:05",
        "14. 11. 2026 9:05",
        "14/11/2026 09:05",
        "11/14/2026 9:05:00 AM",
        "11/14/2026, 9:05\u202fam",
        "14-11-2026 9:05",
        "14 Nov 2026 09:05",
        "14-NOV-2026 9:05",
        "November 14th, 2026 at 9:05 a.m.",
        "14/Nov/2026:10:05:00 +0100",
        "Sat, 14 Nov 2026 09:05:00 GMT",
        "Sat Nov 14 10:05:00 CET 2026",
        "Sat Nov 14 10:05:00 2026 +0100",
        "Sat Nov 14 09:05:00 AM UTC 2026",
        "Sat Nov 14 2026 10:05:00 GMT+0100 (Central European Standard Time)",
        "2026-11-13 11:05 PM -10:00",
        "2026-11-14 12:05 AM -09",
        "2026-11-14 12:05 PM +03",
    };
    struct spelling spellings[VV_COUNT(mornings)];
    for (size_t i = 0; i < VV_COUNT(mornings); i++) {
        spellings[i] = (struct spelling){mornings[i], "", MORNING};
    }
    assert_versions(spellings, VV_COUNT(spellings));
}

static void test_times_outside_the_unix_era_are_rounded_down(void **state) {
    (void)state;
    static const struct spelling spellings[] = {
        {"1970-01-01", "", "0"},
        {"1969-12-31 24:00", "", "0"},
        {"1969-12-31 23:59:59.9995", "", "-1"},
        {"1955-2-24", "", "-468720000000"},
        {"1890-01-01 00:53:28+00:53:28", "", "-2524521600000"},
        {"0001-01-01", "", "-62135596800000"},
        {"9999-12-31 23:59:59", "", "253402300799000"},
    };
    assert_versions(spellings, VV_COUNT(spellings));
}

static void test_numbers_count_what_the_flags_say(void **state) {
    (void)state;
    static const struct spelling spellings[] = {
        {MORNING, "", MORNING},
        {"99999999", "", "99999999"},
        {"1794647100", "--version-unit s", MORNING},
        {"1794647100.25", "--version-unit s", "1794647100250"},
        {"-0.25", "--version-unit s", "-250"},
        {"-1500", "--version-unit ms", "-1500"},
        {"1794647100000001", "--version-unit us", "1794647100000001"},
        {"1794647100000000001", "--version-unit ns", "1794647100000000001"},
        {"1794647100", "--version-unit none", "1794647100"},
        {"46340.3784722222", "--version-unit excel", MORNING},
        {"25568,5", "--version-unit excel", "-43200000"},
        {"2026-11-14 9:05", "--version-unit excel", MORNING},
        {"20261114090500", "--date-order ymd", MORNING},
        {"02/01/1970", "--date-order dmy", "86400000"},
        {"01/02/1970", "--date-order mdy", "86400000"},
    };
    assert_versions(spellings, VV_COUNT(spellings));
}

static void test_version_that_could_mean_two_things_is_refused(void **state) {
    (void)state;
    static const struct spelling spellings[] = {
        {"1794647100", "",
         "line 2: version column 'at': 1794647100 could be a Unix time in seconds"},
        {"-468720000", "", "Unix time in seconds"},
        {"1794647100000000", "", "Unix time in microseconds, and family 'f' counts milliseconds"},
        {"1794647100000000000", "", "Unix time in nanoseconds"},
        {"50000000000", "", "Unix time in several units"},
        {"1794647100.5", "", "give --version-unit s, ms, us or ns"},
        {"1.79465E+12", "--version-unit ms", "neither a whole number"},
        {"46340", "", "line 2: version column: 46340 could be a spreadsheet's date"},
        {"20261114", "", "give --date-order ymd"},
        {"202611140905", "", "give --date-order ymd"},
        {"20261114090500", "", "give --date-order ymd"},
        {"03/04/2026", "", "line 2: '03/04/2026' could have the day or the month first"},
        {"13/04/2026|y\nr|04/13/2026", "", "line 3: version column 'at': '04/13/2026' is no date"},
        {"13/04/2026", "--date-order mdy", "as --date-order says"},
        {"14/11/26", "", "which century"},
        {"2026-11-14 9:05 CST", "", "'CST' names no zone, or several"},
        {"2026-11-14 13:05 PM", "", "no time of the calendar"},
        {"2026-11-14 24:01", "", "no time of the calendar"},
        {"2026-11-14 9:05 +24", "", "no time of the calendar"},
        {"1900-02-29", "", "no time of the calendar"},
        {"2026-11-14-09", "", "neither a whole number"},
        {"Nov 14 9:05", "", "neither a whole number"},
        {"1600-01-01", "--version-unit ns", "too far from 1970"},
        {"9223372036854775807", "--version-unit s", "too far from 1970"},
        {"99999999999999999999.5", "--version-unit ns", "further from 0"},
        {"1", "--version-unit days", "unknown unit 'days'"},
    };
    for (size_t i = 0; i < VV_COUNT(spellings); i++) {
        const struct spelling *const s = &spellings[i];
        assert_not_imported("t", file_with(s->text).text, path_format(FLAGS " %s", s->flags).text,
                            s->wanted);
    }
    assert_string_equal(shell("varve table list store"), "");
}

static void test_one_line_settles_what_the_others_mean(void **state) {
    (void)state;
    import("t", "id,at,v\na,1/13/1970,x\nb,1/2/1970,x\n", FLAGS);
    assert_string_equal(versions_of("t"), "a f:v 1036800000 x\nb f:v 86400000 x\n");
    import("d", "id,at,v\na,2/1/1970,x\nb,13/1/1970,x\n", FLAGS);
    assert_string_equal(versions_of("d"), "a f:v 86400000 x\nb f:v 1036800000 x\n");
    shell("rows() { seq -f \"$1%.0f,$2,x\" 9000; }\n"
          "{ echo id,at,v; rows a 1/2/1970; rows b 1/13/1970; } >in\n"
          "varve table import store file in " FLAGS "\n"
          "iconv -t utf-16 in | varve table import store pipe - --encoding utf-16 " FLAGS);
    assert_string_equal(
        shell(
            "for t in file pipe; do varve table scan store $t | cut -f 3 | uniq -c; done | xargs"),
        "9000 86400000 9000 1036800000 9000 86400000 9000 1036800000\n");
    import("u", "id,at,v\na,46340,x\nb,7,x\n", FLAGS);
    assert_string_equal(versions_of("u"), "a f:v 46340 x\nb f:v 7 x\n");
}

static void test_unix_time_is_converted_to_each_familys_unit(void **state) {
    (void)state;
    shell("varve table create store t f:version_unit=s g:version_unit=ns");
    import("t", "id,at,v\na,1794647100,x\n", FLAGS);
    assert_not_imported("t", file_with(MORNING).text, FLAGS, "family 'f' counts seconds");
    import("t", "id,at,v,w\nb," MORNING ",x,y\n", FLAGS " --map w=g --version-unit ms");
    assert_string_equal(versions_of("t"),
                        "a f:v 1794647100 x\nb f:v 1794647100 x\nb g:w " MORNING "000000 y\n");
}

static void test_two_times_never_become_one_version(void **state) {
    (void)state;
    static const char file[] = "id,at,v\na,1970-01-01 0:00:00.000001,x\nb,1970-01-01,y\n"
                               "a,1970-01-01 0:00:00.000002,z\n";
    assert_not_imported("t", file, FLAGS, "line 4: it would replace line 2");
    import("t", file, FLAGS " --version-unit us");
    assert_string_equal(versions_of("t"), "a f:v 2 z\na f:v 1 x\nb f:v 0 y\n");
}

static void test_put_to_a_copy_of_a_table_is_its_newest_version(void **state) {
    (void)state;
    shell("varve table create store t s:version_unit=s ms ns:version_unit=ns us:version_unit=us\n"
          "for f in s ms ns us; do varve table put store t r $f: old; done\n"
          "varve table export store t --format jsonl | varve table import store u -\n"
          "units() { varve table describe store $1 | grep -o 'version_unit=[a-z]*'; }\n"
          "[[ $(units t) == \"$(units u)\" ]]\n"
          "for f in s ms ns us; do varve table put store u r $f: new; done");
    assert_string_equal(cells_of("u"), "r s: new\nr ms: new\nr ns: new\nr us: new\n");
}

static void test_times_before_1970_sort_in_their_place_in_a_key(void **state) {
    (void)state;
    static const char file[] = "at,v\n1969-12-31,c\n2001-01-01,e\n1815-12-10,a\n1970-01-01,d\n"
                               "23 June 1912,b\n";
    import("t", file, "--key at:pad=19 --family f");
    import("u", file, "--key at:reverse --family f");
    import("v", file, "--key at:pad=20:reverse --family f");
    assert_string_equal(
        shell("for t in t u v; do varve table scan store $t | cut -f 4 | paste -sd ''; done"),
        "abcde\nedcba\nedcba\n");
    assert_not_imported("t", "at,v\n1600-01-01,a\n", "--key at:reverse --family f",
                        "not between 1678 and 2262");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_times_are_read_as_people_and_programs_write_them),
        IMPORT_TEST(test_times_outside_the_unix_era_are_rounded_down),
        IMPORT_TEST(test_numbers_count_what_the_flags_say),
        IMPORT_TEST(test_version_that_could_mean_two_things_is_refused),
        IMPORT_TEST(test_one_line_settles_what_the_others_mean),
        IMPORT_TEST(test_unix_time_is_converted_to_each_familys_unit),
        IMPORT_TEST(test_two_times_never_become_one_version),
        IMPORT_TEST(test_put_to_a_copy_of_a_table_is_its_newest_version),
        IMPORT_TEST(test_times_before_1970_sort_in_their_place_in_a_key),
    };
    return RUN_TESTS(tests);
}
