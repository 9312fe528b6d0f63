/* Files that parse without fault, and could still be misread. */
#include "tests/tools/import/import_rig.h"

#define FLAGS "--key id --family f"

struct doubt {
    const char *content;
    const char *flags;
    const char *words;  /* Of the refusal. NULL if there is none. */
    const char *answer; /* The flags that settle it. */
    const char *cells;
};

static void assert_settled(const struct doubt *doubts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const struct doubt *const d = &doubts[i];
        const struct path table = path_format("t%zu", i);
        if (d->words) {
            assert_not_imported(table.text, d->content, d->flags, d->words);
            assert_one_line(CLI_FAILED, "no table", VARVE("table", "scan", "store", table.text));
        }
        import(table.text, d->content, path_format("%s %s", d->flags, d->answer).text);
        assert_string_equal(cells_of(table.text), d->cells);
    }
}

static void test_stray_quotes_never_join_rows(void **state) {
    (void)state;
    static const char joined[] = "line 2: quotes make one row of the lines from here to";
    static const struct doubt doubts[] = {
        {"id\tv\n1\t\"Ziggy\n2\tb\n3\t7\"\n", FLAGS, joined, "--no-quotes",
         "1 f:v \"Ziggy\n2 f:v b\n3 f:v 7\"\n"},
        {"id,v\r\n1,\"a\r\n\r\n2,7\"\r\n", FLAGS, joined, "--no-quotes", "1 f:v \"a\n2 f:v 7\"\n"},
        {"id,v\n1,\"a\n2,7\"\n", FLAGS, joined, "--quotes", "1 f:v a\\x0a2,7\n"},
        {"v;id\n\"a;1\n7\";2\n", FLAGS, joined, "--no-quotes", "1 f:v \"a\n2 f:v 7\"\n"},
        {"id\n\"a\nb\"\n", FLAGS, joined, "--no-quotes", "\"a f: \nb\" f: \n"},
        {"id,\"v\n1,7\"\n", FLAGS, "line 1: quotes make one row", "--no-quotes", "1 f:\"v 7\"\n"},
        {"id,\"v\n(kg)\"\n1,7\n", FLAGS, NULL, "", "1 f:v\\x0a(kg) 7\n"},
        {"id,a,b\n1,\"x,y\n2,z,7\"\n", FLAGS " --as-is", joined, "--no-quotes",
         "1 f:a \"x\n1 f:b y\n2 f:a z\n2 f:b 7\"\n"},
        {"id,a,b\n1,\"x,y\",\"p\n2,z,7\"\n", FLAGS, joined, "--quotes",
         "1 f:a x,y\n1 f:b p\\x0a2,z,7\n"},
        {"id,v\n1,\"a\n2,7\"\n3,\"b\nc\"\n4,5\"\n", FLAGS, joined, "--quotes",
         "1 f:v a\\x0a2,7\n3 f:v b\\x0ac\n4 f:v 5\"\n"},
        {"id,v\n1,\"a\n2,7\"\n3,\"b\nc\"\n", FLAGS, NULL, "", "1 f:v a\\x0a2,7\n3 f:v b\\x0ac\n"},
        {"id,v\n1,\"9 Elm St\nAmes, IA\"\n", FLAGS, NULL, "", "1 f:v 9 Elm St\\x0aAmes, IA\n"},
    };
    assert_settled(doubts, VV_COUNT(doubts));
}

static void test_quotes_in_tsv_are_dropped_only_where_a_program_put_them(void **state) {
    (void)state;
    static const struct doubt doubts[] = {
        {"id\tv\n1\ta\n2\t\"Help\"\n", FLAGS, "line 3: a field has quotes around it that",
         "--no-quotes", "1 f:v a\n2 f:v \"Help\"\n"},
        {"id\tv\n1\t\"a, b\"\n2\t7\" disc\n", FLAGS, "on line 3 a quote is text", "--no-quotes",
         "1 f:v \"a, b\"\n2 f:v 7\" disc\n"},
        {"\"id\"\t\"v\"\n1\t\"Help\"\n", FLAGS, NULL, "", "1 f:v Help\n"},
        {"id\tv\n1\t\"a, b\"\n2\t\"7\"\" disc\"\n3\t\"a\tb\"\n4\t\"x\t\"\"y\"\"\"\n", FLAGS, NULL,
         "", "1 f:v a, b\n2 f:v 7\" disc\n3 f:v a\\x09b\n4 f:v x\\x09\"y\"\n"},
    };
    assert_settled(doubts, VV_COUNT(doubts));
}

static void test_first_row_is_never_lost_as_a_header(void **state) {
    (void)state;
    static const char asks[] = "give --header-line 1 if it is the header, or name the columns with";
    static const struct doubt doubts[] = {
        {"7,ash\n8,elm\n", "--key '#1' --family f", asks, "--columns id,v",
         "7 f:v ash\n8 f:v elm\n"},
        {"7,ash\n", "--key '#1' --family f", asks, "--columns id,v", "7 f:v ash\n"},
        {"ash,x,x\nelm,y,z\n", "--key '#1' --family f", asks, "--columns id,a,b --skip b",
         "ash f:a x\nelm f:a y\n"},
        {"ash,x\n", "--key '#1' --family f", asks, "--columns id,v", "ash f:v x\n"},
        {"ash,x\n2,y\nelm,z\n", "--key '#1' --map '#2=f:v'", asks, "--columns id,v",
         "2 f:v y\nash f:v x\nelm f:v z\n"},
        {"a,b\nc,d\n", "--key '#2,#1' --family f", asks, "--columns x,y", "b#a f: \nd#c f: \n"},
        {"1,ash\n2,elm\n", "--key 1 --family f", asks, "--columns 1,v", "1 f:v ash\n2 f:v elm\n"},
        {"ash\nid\nelm\n", FLAGS, "or --columns if there is none", "--columns id",
         "ash f: \nelm f: \nid f: \n"},
        {"tree,v\nash,x\n", "--key '#1' --family f", asks, "--header-line 1", "ash f:v x\n"},
        {"no,v\n1,x\n2,y\n", "--key '#1' --family f", NULL, "", "1 f:v x\n2 f:v y\n"},
        {",v\nash,x\n", "--key '#1' --family f", NULL, "", "ash f:v x\n"},
        {"tree,v\nash,x\n", "--key '#1' --map v=f", NULL, "", "ash f:v x\n"},
        {"row,f:v\nash,x\n", "--key '#1'", NULL, "", "ash f:v x\n"},
    };
    assert_settled(doubts, VV_COUNT(doubts));
}

static void test_backslashes_that_could_be_escapes_are_asked_about(void **state) {
    (void)state;
    static const struct doubt doubts[] = {
        {"id\tv\n1\ta\n2\t\\N\n", FLAGS, "line 3: it has a backslash and N", "--format postgres",
         "1 f:v a\n2 f: \n"},
        {"id,v\n1,\\N\n", FLAGS, "--format postgres", "--format csv", "1 f:v \\\\N\n"},
        {"id\tv\n1\ta\\tb\n", FLAGS, "line 2: it has backslash escapes", "--format postgres",
         "1 f:v a\\x09b\n"},
        {"id\tv\n1\tD:\\new\n", FLAGS, "--format postgres", "--format tsv", "1 f:v D:\\\\new\n"},
        {"id\tv\n1\tD:\\new\n2\tD:\\old\n", FLAGS, NULL, "", "1 f:v D:\\\\new\n2 f:v D:\\\\old\n"},
        {"id,v\n1,a\\nb\n", FLAGS, NULL, "", "1 f:v a\\\\nb\n"},
    };
    assert_settled(doubts, VV_COUNT(doubts));
}

static void test_copy_text_is_read_as_postgresql_reads_it(void **state) {
    (void)state;
    import("t",
           "id\ta\tb\n"
           "1\t\\b\\f\\n\\r\\t\\v\\\\\t\\101\\61\\1011\\x41\\x4g\\xg\\q\\8\n"
           "2\t\t\\N\n"
           "3\t\\\\N\t\\Nx\n"
           "4\t\"a\\\tb\t \"c\" \n"
           "id\ta\tb\n"
           "total\tx\\\ny\t\\N\n"
           "\\.\n",
           FLAGS " --format postgres");
    assert_string_equal(cells_of("t"), "1 f:a \\x08\\x0c\\x0a\\x0d\\x09\\x0b\\\\\n"
                                       "1 f:b A1A1A\\x04gxgq8\n"
                                       "2 f:a \n3 f:a \\\\N\n3 f:b Nx\n"
                                       "4 f:a \"a\\x09b\n4 f:b  \"c\" \n"
                                       "id f:a a\nid f:b b\ntotal f:a x\\x0ay\n");
    import("u", "1|a\\|b|\\N\r\n", FLAGS " --format postgres --separator '|' --columns id,a,b");
    assert_string_equal(cells_of("u"), "1 f:a a|b\n");
}

static void test_copy_text_that_is_cut_or_joined_is_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"id\tv\n1\ta\\", "line 2: the file ends in a backslash"},
        {"id\tv\n1\ta\\\n", "line 2: the file ends in a backslash"},
        {"id\tv\n1\ta\n\\.\n\n2\tb\n", "line 5: this follows"},
        {"id\tv\n1\n", "line 2: it has 1 of the header's 2 fields"},
        {"id\tv\n\\N\t\\N\n", "line 2: key column 'id' is empty"},
        {"1\t\\N\nid\tv\n", "--columns"},
    };
    for (size_t i = 0; i < VV_COUNT(cases); i++) {
        assert_not_imported("t", cases[i][0], FLAGS " --format postgres", cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_stray_quotes_never_join_rows),
        IMPORT_TEST(test_quotes_in_tsv_are_dropped_only_where_a_program_put_them),
        IMPORT_TEST(test_first_row_is_never_lost_as_a_header),
        IMPORT_TEST(test_backslashes_that_could_be_escapes_are_asked_about),
        IMPORT_TEST(test_copy_text_is_read_as_postgresql_reads_it),
        IMPORT_TEST(test_copy_text_that_is_cut_or_joined_is_refused),
    };
    return RUN_TESTS(tests);
}
