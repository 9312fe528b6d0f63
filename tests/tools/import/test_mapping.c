/* From columns to keys, families and versions. */
#include "tests/tools/import/import_rig.h"

static void test_columns_go_where_the_flags_say(void **state) {
    (void)state;
    import("t", ",Id,Name,Born,Secret,Note\n0,7,Ada,1815,x,hi\n",
           "--key id --family f --map name=g:N --map BORN=g --map id=g: --skip secret --skip '#1'");
    assert_string_equal(cells_of("t"), "7 f:note hi\n7 g: 7\n7 g:N Ada\n7 g:born 1815\n");
    import("u", "id,a,A\n1,2,3\n", "--key id --family f --keep-case");
    assert_string_equal(cells_of("u"), "1 f:A 3\n1 f:a 2\n");
    import("v", "id,a=b\n1,2\n", "--key id --map a=b=f:x=y");
    assert_string_equal(cells_of("v"), "1 f:x=y 2\n");
    assert_not_imported("u", "id,a\n1,2\n", "--key id", "column 'a' has no family");
    assert_not_imported("u", "id,a\n1,2\n", "", "missing '--key'");
    assert_not_imported("varve.fs", "id,a\n1,2\n", "--key id --family f", "the store's own");
}

static void test_row_without_values_is_kept_or_reported(void **state) {
    (void)state;
    import("t", "id\na\nb\n", "--key id --family f");
    assert_string_equal(cells_of("t"), "a f: \nb f: \n");
    assert_contains(import("u", "id,v\na,\nb,1\n", "--key id --map v=f"),
                    "left out 1 row with no values, first on line 2");
}

static void test_key_parts_sort_as_asked(void **state) {
    (void)state;
    static const char file[] = "host,n,v\nwww.cnn.com,10,a\nwww.cnn.com,9,b\nmy.look.ca,0,c\n";
    import("t", file, "--key host:domain,n:pad=3 --family f");
    assert_string_equal(cells_of("t"),
                        "ca.look.my#000 f:v c\ncom.cnn.www#009 f:v b\ncom.cnn.www#010 f:v a\n");
    import("u", file, "--key n:pad=3:reverse,host --key-separator / --family f");
    assert_string_equal(cells_of("u"),
                        "989/www.cnn.com f:v a\n990/www.cnn.com f:v b\n999/my.look.ca f:v c\n");
    import("v", "t,v\n1,a\n1970-01-01T00:00:01Z,b\n", "--key t:reverse --family f");
    assert_string_equal(cells_of("v"), "9223372035854775807 f:v b\n9223372036854775806 f:v a\n");
}

static void test_different_parts_never_give_one_key(void **state) {
    (void)state;
    import("t", "a,b,v\nx#,y,1\nx,#y,2\nx\\,#y,3\nx\\#,y,4\nx#y,,5\n", "--key a,b --family f");
    assert_string_equal(shell("varve table export store t"),
                        "row,f:v\nx#\\#y,2\nx\\##y,1\nx\\#y#,5\nx\\\\#\\#y,3\nx\\\\\\##y,4\n");
}

static void test_number_that_would_sort_wrongly_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"1000", "line 3: key column 'n': '1000' takes 4 digits"},
        {"-1", "line 3: key column 'n': -1 is negative"},
        {"1.0", "'1.0' is neither a whole number"},
        {"01/02/24", "'01/02/24' does not say which century"},
        {"2024-02-30", "'2024-02-30' is no time"},
        {"9223372036854775808", "further from 0"},
    };
    for (size_t i = 0; i < VV_COUNT(cases); i++) {
        assert_not_imported("t", path_format("n,v\n1,a\n%s,b\n", cases[i][0]).text,
                            "--key n:pad=3 --family f", cases[i][1]);
    }
}

static void test_version_is_a_number_or_a_time_in_each_familys_unit(void **state) {
    (void)state;
    shell("varve table create store t f:versions=9 g:versions=9,version_unit=s");
    text_write("in", "id,at,a,b\nr,-5,1,\nr,1970-01-02,2,2\nr,1970-01-01 00:01,3,\n"
                     "r,1970-01-01T01:00:02.5+01:00,4,\n");
    shell("TZ=Asia/Tokyo varve table import store t in --key id --family f --map b=g "
          "--version-column at");
    assert_string_equal(versions_of("t"), "r f:a 86400000 2\nr f:a 60000 3\nr f:a 2500 4\n"
                                          "r f:a -5 1\nr g:b 86400 2\n");
    assert_not_imported("t", "id,at,a\nr,,1\n", "--key id --family f --version-column at",
                        "line 2: version column 'at': it is empty");
}

static void test_repeated_keys_are_counted_and_the_later_value_wins(void **state) {
    (void)state;
    assert_contains(import("t", "id,v\na,1\nb,2\nb,3\na,4\nb,5\n", "--key id --family f"),
                    "3 repeated keys, first on line 4 (as on line 3)");
    assert_string_equal(cells_of("t"), "a f:v 4\nb f:v 5\n");

    shell("varve table create store u f:versions=2");
    static const char flags[] = "--key id --family f --version-column at";
    assert_string_equal(import("u", "id,at,v\na,1,x\na,2,y\n", flags),
                        "varve: imported 2 rows (2 cells) into table 'u'\n");
    assert_contains(import("u", "id,at,v\nb,1,x\nb,1,y\n", flags),
                    "1 repeated key at the same version, first on line 3");
    assert_contains(import("u", "id,at,v\nc,1,x\nc,2,y\nc,3,z\n", flags),
                    "1 repeated key beyond the versions that a family keeps, first on line 4");
}

static void test_cell_that_the_table_hides_is_reported(void **state) {
    (void)state;
    shell("varve table create store t f; varve table put store t a f:v x\n"
          "varve table put store t b f:v x --version 9000000000000000");
    assert_contains(import("t", "id,v\na,1\nb,2\n", "--key id --family f"),
                    "higher versions than the time, and reads show those; see line 3");
    assert_contains(import("t", "id,at,v\na,5,1\n", "--key id --family f --version-column at"),
                    "higher versions than the file, and reads show those; see line 2");
}

static void test_json_values_become_their_text(void **state) {
    (void)state;
    import("t",
           "{\"id\":1,\"A\":0.1,\"b\":true,\"c\":[1.1,{\"d\":null}],\"e\":\"\",\"f\":null,"
           "\"g\":9007199254740993,\"h\":0.30000000000000004,\"i\":\"\\u0000\"}\n",
           "--key id --family f");
    assert_string_equal(cells_of("t"), "1 f:A 0.1\n1 f:b true\n1 f:c [1.1,{\"d\":null}]\n1 f:e \n"
                                       "1 f:g 9007199254740993\n1 f:h 0.30000000000000004\n"
                                       "1 f:i \\x00\n");
    assert_not_imported("t", "{\"id\":1}\n", "", "give --key if each object is a row");
}

static void test_json_numbers_are_stored_as_written_at_any_depth(void **state) {
    (void)state;
    import("t",
           "{\"a\":98765432109876543.21,\"id\":340282366920938463463374607431768211455,"
           "\"1\\\"2\\\\\":\"3\\\\\",\"b\":null,\"c\":-0,\"d\":1E400,\"e\":false,"
           "\"f\": [ 2.50, {\"9\":\"\\u00e9\\\"7\", \"0\":[-1e-07,true,100000000000000000000]}],"
           "\"g\":5.0}\n",
           "--key id --family f");
    assert_string_equal(shell("varve table scan store t | cut -f 1 | uniq"),
                        "340282366920938463463374607431768211455\n");
    assert_string_equal(shell("varve table scan store t | cut -f 4"),
                        "3\\\\\n98765432109876543.21\n-0\n1E400\nfalse\n"
                        "[2.50,{\"9\":\"é\\\\\"7\",\"0\":[-1e-07,true,100000000000000000000]}]\n"
                        "5.0\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_columns_go_where_the_flags_say),
        IMPORT_TEST(test_row_without_values_is_kept_or_reported),
        IMPORT_TEST(test_key_parts_sort_as_asked),
        IMPORT_TEST(test_different_parts_never_give_one_key),
        IMPORT_TEST(test_number_that_would_sort_wrongly_is_refused),
        IMPORT_TEST(test_version_is_a_number_or_a_time_in_each_familys_unit),
        IMPORT_TEST(test_repeated_keys_are_counted_and_the_later_value_wins),
        IMPORT_TEST(test_cell_that_the_table_hides_is_reported),
        IMPORT_TEST(test_json_values_become_their_text),
        IMPORT_TEST(test_json_numbers_are_stored_as_written_at_any_depth),
    };
    return RUN_TESTS(tests);
}
