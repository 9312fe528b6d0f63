/* Files as people really save them. */
#include <unistd.h>

#include "tests/tools/import/import_rig.h"

#define FLAGS "--key id --family f"
#define ROWS "1,Zoë,\"a, b\"\n2,Bob,\n"
#define CLEAN "id,name,état\n" ROWS
#define CELLS "1 f:name Zoë\n1 f:état a, b\n2 f:name Bob\n"
#define OBJECTS "{\"id\":1,\"name\":\"Zoë\",\"état\":\"a, b\"}"

struct form {
    const char *content;
    const char *flags;
    const char *words;
};

static void test_every_form_gives_the_table_of_a_clean_file(void **state) {
    (void)state;
    static const struct form forms[] = {
        {CLEAN, "", "imported 2 rows (3 cells) into the new table 't0'"},
        {"id;name;état\n1;Zoë;a, b\n2;Bob;\n", "", ""},
        {"id\tname\tétat\n1\tZoë\ta, b\n2\tBob\t\n", "", ""},
        {"id|name|état\n1|Zoë|a, b\n2|Bob|", "", ""},
        {"sep=^\r\nid^name^état\r\n1^Zoë^a, b\r\n2^Bob^\r\n", "", ""},
        {"id~name~état\n1~Zoë~a, b\n2~Bob~\n", "--separator '~'", ""},
        {"\xef\xbb\xbf\"id\";\"name\";\"état\"\r\n\"1\";\"Zoë\";\"a, b\"\r\n\"2\";\"Bob\";\"\"", "",
         ""},
        {"id,name,état\r1,Zoë,\"a, b\"\r2,Bob,\r", "", ""},
        {"\n\nid,name,état\n\n1,Zoë,\"a, b\"\n  \n,,\n2,Bob,\n,,\n\n", "", ""},
        {"\"Our\" people; all, of them\nid\n,,\n" CLEAN, "", "the header, which is line 4"},
        {" ID ,Name\xc2\xa0,\"ÉTAT \"\n" ROWS, "", ""},
        {"id, name, état\n1, Zoë, \"a, b\"\n2, Bob, \n", "", ""},
        {"id,name,état\n1 ,  Zoë , \"a, b\" \n2,Bob,\n", "--trim", ""},
        {"état,name,id,\n\"a, b\",Zoë,1,\n,Bob,2\n", "", ""},
        {"id,name,état\n1,Zoë,\"a, b\"\nID,name,état\n2,Bob,\n", "", "1 repeated header"},
        {"id,name,état\n1,Zoë,\"a, b\"\n2,Bob\n", "--as-is", ""},
        {"id,name,état\n1,Zoë,\"a, b\"\n\xef\xbb\xbf\"id\",\"name\",\"état\"\n2,Bob,\n", "",
         "1 repeated header"},
        {"id,7,8\n\n" CLEAN, "--header-line 3", ""},
        {ROWS, "--columns id,name,état", ""},
        {"a,b,c\n" ROWS, "--columns id,name,état --header-line 1", ""},
        {"id,name,\xe9tat\n1,Zo\xeb,\"a, b\"\n2,Bob,\n", "--encoding windows-1252", ""},
        {"\xef\xbb\xbf\r\n" OBJECTS "\r\n \r\n{\"name\":\"Bob\",\"id\":\"2\",\"état\":null}", "",
         ""},
    };
    for (size_t i = 0; i < VV_COUNT(forms); i++) {
        const struct path table = path_format("t%zu", i);
        const struct path flags = path_format(FLAGS " %s", forms[i].flags);
        assert_contains(import(table.text, forms[i].content, flags.text), forms[i].words);
        assert_string_equal(cells_of(table.text), CELLS);
    }
}

static void test_doubtful_file_is_refused_by_line_and_changes_nothing(void **state) {
    (void)state;
    static const struct form forms[] = {
        {"", "", "in: it is empty from line 1 on; nothing was imported"},
        {CLEAN "3,\"two\nlines\",x\n4,a,b,c\n", "", "line 6: it has 4 fields and the header has 3"},
        {CLEAN "(2 rows)\n", "", "line 4: it has 1 of the header's 3 fields"},
        {CLEAN "3,\"open,x\n4,a,b\n", "", "line 4: the quote that opens field 2 is never closed"},
        {CLEAN "3,\"open,x\n4,\"a\",b\n", "",
         "line 4: quoted field 2 goes on after a quote on line 5"},
        {CLEAN ",kg,\n", "", "line 4: key column 'id' is empty"},
        {CLEAN "Total,3,7\n\n", "", "line 4: the last row looks like a total"},
        {CLEAN "Total,3\n", "", "line 4: the last row looks like a total"},
        {CLEAN "3,Zo\xeb,\n", "", "line 4: this is not UTF-8 text"},
        {CLEAN "3,a,\xc3", "", "line 4: this is not UTF-8 text"},
        {"id,name,Name\n" ROWS, "", "line 1: columns #2 and #3 would both be f:name"},
        {"id,name,ID\n" ROWS, "", "line 1: two columns are named 'id'"},
        {"id,,état\n" ROWS, "", "line 2: 'Zoë' is in a column that has no name"},
        {"no,name,état\n" ROWS, "", "key column 'id'; line 1 has 'no', 'name', 'état'"},
        {"key,value\nid,7\nage,3\n", "", "the header could be line 1 or line 2"},
        {"id,7\n\nid,name\n1,Bob\n", "", "the header could be line 1 or line 3"},
        {"Sorted by,id\nid,name\n1,Bob\n", "", "the header could be line 1 or line 2"},
        {CLEAN "Name,état,id\nEve,x,3\n", "", "line 4: this is the header with its columns in"},
        {"id,a;id\n1,2;3\n", "", "line 1: the separator could be ',' or ';'"},
        {CLEAN, "--skip nmae", "line 1: there is no column 'nmae'"},
        {CLEAN, "--map name=g:n", "table 't' has no family 'g'"},
        {CLEAN, "--columns id,name", "line 1: --columns has 2 names"},
        {CLEAN, "--encoding klingon", "unknown encoding 'klingon'"},
        {OBJECTS "\n{\"id\":2,}\n", "", "line 2: string or '}' expected"},
        {OBJECTS "\n{\"id\":2,\"id\":3}\n", "", "line 2: duplicate object key"},
        {OBJECTS "\n{\"name\":\"Bob\"}\n", "", "line 2: there is no column 'id'"},
        {OBJECTS "\n{\"id\":007}\n", "", "line 2: invalid token"},
        {OBJECTS "\n{\"id\":1.e3}\n", "", "line 2: invalid token"},
        {OBJECTS "\n{\"id\":1-2}\n", "", "line 2: '}' expected"},
        {OBJECTS "\n{\"id\":null}\n", "", "line 2: there is no column 'id'"},
        {OBJECTS, "--skip nmae", "no line has the column 'nmae'"},
        {OBJECTS, "--skip '#2'", "give a name for '#2'"},
        {"[" OBJECTS "]", "", "line 1: this is an array"},
        {"[\n  " OBJECTS "\n]\n", "", "line 1: this is an array"},
    };
    shell("varve table create store t f");
    for (size_t i = 0; i < VV_COUNT(forms); i++) {
        const struct path flags = path_format(FLAGS " %s", forms[i].flags);
        assert_not_imported("t", forms[i].content, flags.text, forms[i].words);
    }
    assert_string_equal(cells_of("t"), "");
    assert_not_imported("new", CLEAN "3\n", FLAGS, "line 4");
    assert_one_line(CLI_FAILED, "no table 'new'", VARVE("table", "scan", "store", "new"));
}

static void test_values_keep_their_quotes_spaces_and_line_breaks(void **state) {
    (void)state;
    assert_contains(import("t", "id,v\n1,3.5\" disk\n2,\"a\r\n\n\"\"b\"\"\"\n3, c \n", FLAGS),
                    "kept the spaces around 1 field, first on line 6");
    assert_string_equal(cells_of("t"),
                        "1 f:v 3.5\" disk\n2 f:v a\\x0d\\x0a\\x0a\"b\"\n3 f:v  c \n");
    import("u", "id\tv\n1\t\"Hi\" she said\n", FLAGS " --no-quotes");
    assert_string_equal(cells_of("u"), "1 f:v \"Hi\" she said\n");
}

/* Rows of an odd length, so that the reads cut each of their characters and line ends somewhere. */
static void test_text_is_whole_wherever_a_read_ends(void **state) {
    (void)state;
    shell("{ echo id,v; seq -f $'%05.0f,\\U1F600é\\u20ac.\\r' 66000; } >in\n"
          "varve table import store t in " FLAGS "\n"
          "iconv -t utf-16 in | varve table import store u - --encoding utf-16 " FLAGS "\n"
          "for t in t u; do\n"
          "    varve table export store $t | tail -n +2 | cmp - <(tail -n +2 in | tr -d '\\r')\n"
          "done; echo short >>in");
    assert_script_fails("varve table import store t in " FLAGS, "line 66002:");
}

static void test_oui_reads_back_as_python_reads_it(void **state) {
    (void)state;
    if (access("/usr/share/ieee-data/oui.csv", R_OK) < 0) test_cannot_run("it needs ieee-data");
    text_write("check.py",
               "import csv, json, sys\n"
               "rows = list(csv.DictReader(open(sys.argv[1], encoding='utf-8', newline='')))\n"
               "wanted = {(row['Assignment'], name.lower()): value for row in rows\n"
               "          for name, value in row.items() if value and name != 'Assignment'}\n"
               "cells = [json.loads(line) for line in sys.stdin]\n"
               "assert len(cells) == len(wanted) > 30000\n"
               "assert {(c['row'], c['qualifier']): c['value'] for c in cells} == wanted\n"
               "repeats = len(rows) - len({row['Assignment'] for row in rows})\n"
               "report = open('report').read()\n"
               "assert f'imported {len(rows)} rows' in report, report\n"
               "assert not repeats or f' {repeats} repeated key' in report, report\n");
    shell("oui=/usr/share/ieee-data/oui.csv\n"
          "varve table import store oui $oui --key Assignment --family f 2>report\n"
          "varve table export store oui --format jsonl | python3 -I check.py $oui");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IMPORT_TEST(test_every_form_gives_the_table_of_a_clean_file),
        IMPORT_TEST(test_doubtful_file_is_refused_by_line_and_changes_nothing),
        IMPORT_TEST(test_values_keep_their_quotes_spaces_and_line_breaks),
        IMPORT_TEST(test_text_is_whole_wherever_a_read_ends),
        IMPORT_TEST(test_oui_reads_back_as_python_reads_it),
    };
    return RUN_TESTS(tests);
}
