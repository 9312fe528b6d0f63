/* The command line itself: help, and mistakes that need no store to be seen. */
#include <unistd.h>

#include "tests/tools/cli.h"

static void test_help_has_an_example_for_every_listed_command(void **state) {
    (void)state;
    struct command_result overview = {0};
    assert_int_equal(RUN_VARVE(&overview, "--help"), 0);
    assert_contains(overview.out, "Example:\n  varve ");
    char *rest = strstr(overview.out, "Commands:\n");
    assert_non_null(rest);
    strsep(&rest, "\n");
    int count = 0;
    for (char *line; *(line = strsep(&rest, "\n")); count++) {
        char *title = line + strspn(line, " ");
        char *const gap = strstr(title, "  ");
        assert_non_null(gap);
        *gap = '\0';
        const struct path example = path_format("Example:\n  varve %s ", title);
        const char *const name = strsep(&title, " ");
        assert_contains(cli_ok(VARVE(name, "--help"))->out, example.text);
        if (title) assert_contains(cli_ok(VARVE(name, title, "-h"))->out, example.text);
    }
    assert_true(count >= 8);
    command_result_free(&overview);
}

static void test_help_does_nothing_else(void **state) {
    (void)state;
    assert_contains(cli_ok(VARVE("init", "store", "--help"))->out, "Usage: varve init STORE");
    assert_errno(access("store", F_OK), ENOENT);
}

static void test_version_is_the_projects(void **state) {
    (void)state;
    assert_string_equal(cli_ok(VARVE("--version"))->out, "varve " VARVE_VERSION "\n");
}

static void test_usage_errors_name_the_word_at_fault(void **state) {
    (void)state;
    const struct {
        const char *words;
        const char *const *argv;
    } cases[] = {
        {"no command given", ARGV(varve_command)},
        {"unknown command 'stauts'", VARVE("stauts", "mnt")},
        {"unknown option '--frob'", VARVE("--frob")},
        {"'snapshot' needs an action", VARVE("snapshot")},
        {"unknown action 'make'", VARVE("snapshot", "make", "store", "a")},
        {"missing 'DIR'", VARVE("mount", "store")},
        {"empty 'STORE'", VARVE("init", "")},
        {"unexpected argument 'more'", VARVE("init", "store", "more")},
        {"unknown option '--frob'", VARVE("mount", "store", "mnt", "--frob")},
        {"unknown option '-x'", VARVE("mount", "-x", "store", "mnt")},
        {"unknown option '--json'", VARVE("init", "store", "--json")},
        {"no value for '-o'", VARVE("mount", "store", "mnt", "-o")},
        {"unknown command 'a\\x0a\\x1b[2J'", VARVE("a\n\033[2J")},
    };
    for (size_t i = 0; i < VV_COUNT(cases); i++) {
        assert_one_line(CLI_BAD_USAGE, cases[i].words, cases[i].argv);
        assert_errno(access("store", F_OK), ENOENT);
    }
}

static void test_operands_may_start_with_a_dash_after_two(void **state) {
    (void)state;
    cli_ok(VARVE("init", "--", "-store"));
    assert_contains(cli_ok(VARVE("status", "--", "-store"))->out, "/-store\n");
}

static void test_output_that_cannot_be_written_is_a_failure(void **state) {
    (void)state;
    assert_one_line(CLI_FAILED, "cannot write the output",
                    ARGV("sh", "-c", "\"$0\" --help >/dev/full", varve_command));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_help_has_an_example_for_every_listed_command),
        CLI_TEST(test_help_does_nothing_else),
        CLI_TEST(test_version_is_the_projects),
        CLI_TEST(test_usage_errors_name_the_word_at_fault),
        CLI_TEST(test_operands_may_start_with_a_dash_after_two),
        CLI_TEST(test_output_that_cannot_be_written_is_a_failure),
    };
    return RUN_TESTS(tests);
}
