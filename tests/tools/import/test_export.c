/* What an export holds, and that an import gives it back. */
#include <stdlib.h>

#include "tests/support/rng.h"
#include "tests/tools/import/import_rig.h"

enum {
    CELLS = 1500,
    MAX_PIECES = 6,
};

/* What separates fields, quotes them, starts a formula or guards one. */
static const char *const awkward[] = {",", ";", "\t", "\n", "\r", "\"", "'", " ",  "=", "-",
                                      "+", "@", "＝", "1",  ".",  "e",  ":", "\\", "é", "row"};

static vv_slice random_text(struct rng *rng, bool is_binary, struct buf *room) {
    buf_clear(room);
    for (uint32_t left = rng_between(rng, 1, MAX_PIECES); left > 0; left--) {
        buf_put(room, slice_of_string(RNG_PICK(rng, awkward)));
        if (is_binary && rng_one_in(rng, 4)) buf_put_u8(room, (uint8_t)rng_next(rng));
    }
    return buf_slice(room);
}

/* Makes table "t", with few columns, several versions of some cells, and one blob. */
static void fill_table(bool is_binary) {
    static const int64_t versions[] = {INT64_MIN + 1, -1, 0, (INT64_C(1) << 53) + 1, INT64_MAX};
    static const struct varve_family families[] = {{.name = "-f", .versions = VARVE_ALL_VERSIONS}};
    const struct varve_schema schema = {.name = "t", .families = families, .family_count = 1};
    struct rng rng = rng_for_test(1);
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    struct varve_batch *batch = NULL;
    assert_ok(varve_open("store", NULL, &db, &test_error));
    assert_ok(varve_table_create(db, &schema, &table, &test_error));
    assert_ok(varve_batch_new(db, &batch, &test_error));
    struct buf row = {0};
    struct buf qualifier = {0};
    struct buf value = {0};
    for (int i = 0; i < CELLS; i++) {
        if (i % 3 == 0) random_text(&rng, is_binary, &row);
        if (i % 50 == 1) random_text(&rng, is_binary, &qualifier);
        const struct varve_column column = {buf_slice(&row), 0, buf_slice(&qualifier)};
        random_text(&rng, is_binary, &value);
        if (rng_one_in(&rng, 20)) buf_clear(&value);
        (i == 0 ? varve_put_blob : varve_put)(batch, table, &column, RNG_PICK(&rng, versions),
                                              buf_slice(&value));
    }
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
    assert_ok(varve_close(db, &test_error));
    buf_free(&row);
    buf_free(&qualifier);
    buf_free(&value);
}

static void test_json_lines_round_trip_any_bytes_and_every_version(void **state) {
    (void)state;
    fill_table(true);
    shell("varve table export store t --format jsonl | tee out | varve table import store u -\n"
          "grep -q base64 out\n"
          "varve table scan store t --versions all >wanted; (($(wc -l <wanted) > 1000))\n"
          "varve table scan store u --versions all | cmp - wanted");
}

static void assert_sheets_round_trip(const char *flags) {
    assert_sys(setenv("FLAGS", flags, 1));
    shell("varve table scan store t --versions all >versions\n"
          "varve table scan store t | cut -f 1,2,4 >newest; (($(wc -l <newest) > 400))\n"
          "for f in csv tsv; do\n"
          "    varve table export store t --format $f | varve table import store $f - $FLAGS\n"
          "    varve table scan store $f | cut -f 1,2,4 | cmp - newest\n"
          "    varve table export store t --format $f --cells |\n"
          "        varve table import store c$f - $FLAGS\n"
          "    varve table scan store c$f --versions all | cmp - versions\n"
          "done");
}

static void test_csv_and_tsv_round_trip_text(void **state) {
    (void)state;
    fill_table(false);
    assert_sheets_round_trip("");
}

static void test_csv_and_tsv_round_trip_any_bytes_as_binary(void **state) {
    (void)state;
    fill_table(true);
    assert_sheets_round_trip("--encoding binary");
}

static void test_no_field_is_a_formula_whichever_separator_a_spreadsheet_takes(void **state) {
    (void)state;
    fill_table(false);
    text_write(
        "check.py",
        "import csv, re, sys\n"
        "def formulas(path, separator):\n"
        "    rows = csv.reader(open(path, encoding='utf-8', newline=''), delimiter=separator)\n"
        "    return [f for row in rows for f in row if re.match(' *[-=+@＝]', f)\n"
        "            and not re.match(r' *-(\\d+[.,]?\\d*|[.,]\\d+)(e[-+]?\\d+)?$', f)]\n"
        "for separator in ',;\\t':\n"
        "    assert formulas('raw', separator)\n"
        "    for path in sys.argv[1:]:\n"
        "        assert not formulas(path, separator), (path, formulas(path, separator))\n");
    shell("varve table export store t --raw >raw\n"
          "for f in csv tsv; do\n"
          "    varve table export store t --format $f >rows.$f\n"
          "    varve table export store t --format $f --cells >cells.$f\n"
          "done; python3 -I check.py rows.* cells.*");
}

static void test_row_of_spaces_is_not_taken_for_an_empty_line(void **state) {
    (void)state;
    shell(
        "varve table create store t f\n"
        "for key in ' ' $'\\xc2\\xa0' row; do varve table put store t \"$key\" f:q \"$key\"; done\n"
        "for f in csv tsv; do\n"
        "    varve table export store t --format $f | varve table import store $f -\n"
        "    [[ $(varve table count store $f) == 3 ]]\n"
        "done");
}

static void test_empty_cell_is_told_from_a_missing_one(void **state) {
    (void)state;
    import("t", "{\"id\":\"a\",\"x\":\"\"}\n{\"id\":\"b\",\"y\":1}\n", "--key id --family f");
    assert_string_equal(shell("varve table export store t | tee out"),
                        "row,f:x,f:y\na,\"\",\nb,,1\n");
    shell("varve table import store u out");
    assert_string_equal(cells_of("u"), "a f:x \nb f:y 1\n");
    import("v", "\"row\",\"f:x\",\"f:y\"\n\"b\",\"\",\"1\"\n", "");
    assert_string_equal(cells_of("v"), "b f:y 1\n");
}

static void test_csv_that_is_not_text_says_so(void **state) {
    (void)state;
    import("t", "id,v\na,é\n", "--key id --family f");
    assert_string_equal(shell("varve table export store t 2>&1 >out"), "");
    shell("varve table put store t b f:v --escaped '\\xe9'");
    assert_contains(shell("varve table export store t 2>&1 >out"), "not UTF-8");
}

static void test_negative_numbers_stay_numbers(void **state) {
    (void)state;
    import("t", "id,v\n-1,-2.5e-3\n=k,-1+1\na,-\nb,+1\nc,'=1\nd,it's\ne,\"-3,5\"\n",
           "--key id --map v=-f");
    assert_string_equal(
        shell("varve table export store t"),
        "row,'-f:v\n'-1,-2.5e-3\n'=k,'-1+1\na,'-\nb,'+1\nc,''=1\nd,it's\ne,\"-3,5\"\n");
}

/* Where ';' separates, "-1,5+f()" would be one cell. */
static void test_negative_number_cannot_join_the_next_field_in_a_formula(void **state) {
    (void)state;
    import("t", "id,a,b\n-1,5+f(),\nk,x;-1,5+f()\n", "--key id --family f");
    assert_string_equal(shell("varve table export store t"),
                        "row,f:a,f:b\n'-1,5+f(),\nk,\"x;'-1\",5+f()\n");
}

static void test_export_takes_a_time_and_the_flags_of_a_scan(void **state) {
    (void)state;
    import("t", "id,x,y\na,1,\nb1,2,3\nb2,,4\n", "--key id --family f");
    shell("varve snapshot create store before");
    import("t", "id,z\nb1,5\n", "--key id --family f");
    assert_string_equal(shell("varve table export store t"),
                        "row,f:x,f:y,f:z\na,1,,\nb1,2,3,5\nb2,,4,\n");
    assert_string_equal(
        shell("varve table export store t --at before --prefix b --reverse --format tsv"),
        "row\tf:x\tf:y\nb2\t\t4\nb1\t2\t3\n");
    assert_string_equal(shell("varve table export store t --column f:y --limit 1"),
                        "row,f:y\nb1,3\n");
    assert_string_equal(shell("varve table export store t --prefix none"), "row\n");
    shell("varve table export store t | varve table import store u - --key row --family f");
    assert_string_equal(cells_of("u"), "a f:x 1\nb1 f:x 2\nb1 f:y 3\nb1 f:z 5\nb2 f:y 4\n");
}

static void test_more_columns_than_a_spreadsheet_has_need_a_line_a_cell(void **state) {
    (void)state;
    shell(
        "{ seq -s, 0 16384; seq -s, 1 16385; } | varve table import store t - --key 0 --family f");
    assert_one_line(CLI_FAILED, "give --cells", VARVE("table", "export", "store", "t"));
    assert_string_equal(shell("varve table export store t --cells | wc -l"), "16385\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_json_lines_round_trip_any_bytes_and_every_version),
        IMPORT_TEST(test_csv_and_tsv_round_trip_text),
        IMPORT_TEST(test_csv_and_tsv_round_trip_any_bytes_as_binary),
        IMPORT_TEST(test_no_field_is_a_formula_whichever_separator_a_spreadsheet_takes),
        IMPORT_TEST(test_row_of_spaces_is_not_taken_for_an_empty_line),
        IMPORT_TEST(test_empty_cell_is_told_from_a_missing_one),
        IMPORT_TEST(test_csv_that_is_not_text_says_so),
        IMPORT_TEST(test_negative_numbers_stay_numbers),
        IMPORT_TEST(test_negative_number_cannot_join_the_next_field_in_a_formula),
        IMPORT_TEST(test_export_takes_a_time_and_the_flags_of_a_scan),
        IMPORT_TEST(test_more_columns_than_a_spreadsheet_has_need_a_line_a_cell),
    };
    return RUN_TESTS(tests);
}
