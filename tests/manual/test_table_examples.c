/* Runs each example of docs/reference/table-examples.md, and compares its output with the page's.
 */
#include <stdlib.h>

#include "tests/tools/cli.h"

enum {
    EXAMPLE_COUNT = 6
};

/* Cuts out the next block that opens with `fence`, and moves past it. NULL if there is none. */
static const char *take_block(char **rest, const char *fence) {
    char *const start = strstr(*rest, fence);
    if (!start) return NULL;
    char *const end = strstr(start + 1, "\n```\n");
    assert_non_null(end);
    end[1] = '\0';
    *rest = end + strlen("\n```");
    return start + strlen(fence);
}

static void run_examples(void) {
    struct buf page = file_read(VARVE_SOURCE_DIR "/docs/reference/table-examples.md");
    char *rest = (char *)page.ptr;
    int count = 0;
    for (const char *script; (script = take_block(&rest, "\n```sh\n")); count++) {
        const char *const output = take_block(&rest, "\n```text\n");
        assert_non_null(output);
        const char *const shell = "PATH=${0%/*}:$PATH exec bash -e -o pipefail -c \"$1\"";
        assert_string_equal(cli_ok(ARGV("sh", "-c", shell, varve_command, script))->out, output);
    }
    assert_int_equal(count, EXAMPLE_COUNT);
    buf_free(&page);
}

static void test_examples_print_what_the_page_shows(void **state) {
    (void)state;
    cli_ok(VARVE("init", "store"));
    run_examples();
}

static void test_examples_print_the_same_while_the_store_is_mounted(void **state) {
    mount_rig_mount(*state, NULL);
    run_examples();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_examples_print_what_the_page_shows),
        CLI_TEST(test_examples_print_the_same_while_the_store_is_mounted),
    };
    return RUN_TESTS(tests);
}
