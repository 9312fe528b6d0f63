/* Follows the README and docs/recipes.md as a reader would, with the rig's folder for a home. */
#include "tests/fs/views/shim.h"
#include "tests/tools/cli.h"

enum {
    MINUTE_S = 60,
    HOUR_S = 60 * MINUTE_S,
};

static void type_in(const char *commands) {
    const char *const shell = "export HOME=$PWD PATH=${0%/*}:$PATH LC_ALL=C; eval \"$1\"";
    cli_ok(ARGV("bash", "-ec", shell, varve_command, commands, VARVE_SOURCE_DIR));
}

static void test_readme_does_what_it_shows(void **state) {
    require_fuse();
    type_in("\"$2/tests/manual/follow\" \"$2/README.md\"");
    cli_adopt_daemon(*state, "work");
    assert_text("work/report.txt", "the only copy\n");
    cli_ok(VARVE("unmount", "work"));
    assert_int_equal(mount_rig_wait(*state), 0);
}

static void wait_until(struct shim *shim, int64_t offset_s) {
    shim_pass_time(shim, offset_s - shim->clock_offset_s);
}

static void test_recipes_do_what_they_show(void **state) {
    struct shim *const shim = shim_start(*state);
    shim->clock_offset_s = -26 * HOUR_S;
    type_in("mkdir work; varve mount work.varve work; cd work; mkdir src downloads;"
            "echo 'Sales are up.' >report.txt; echo 'int main;' >src/main.c; echo PIN=1234 >.env;"
            "head -c 30M /dev/urandom >downloads/image.iso");
    cli_adopt_daemon(*state, "work");
    wait_until(shim, -25 * HOUR_S);
    type_in("rm -r work/downloads");
    wait_until(shim, -HOUR_S);
    type_in("echo 'Sales are up by a third.' >work/report.txt");
    wait_until(shim, -5 * MINUTE_S);
    type_in("echo oops >work/report.txt; rm -r work/src");
    wait_until(shim, 0);
    /* A round of retention is now overdue, and could free what the recipe's gc is to free. A new
     * daemon's first round is minutes away. */
    cli_ok(VARVE("unmount", "work"));
    assert_int_equal(mount_rig_wait(*state), 0);
    type_in("varve mount work.varve work");
    cli_adopt_daemon(*state, "work");
    shim_stop(shim);

    type_in("cd work; \"$2/tests/manual/follow\" \"$2/docs/recipes.md\"");
    assert_string_equal(cli_ok(ARGV("tar", "-xOf", "work.tar", "./src/main.c"))->out,
                        "int main;\n");
    assert_contains(cli_ok(VARVE("log", "replica.varve/src/main.c"))->out, "deleted");
    cli_ok(VARVE("unmount", "work"));
    assert_int_equal(mount_rig_wait(*state), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_readme_does_what_it_shows),
        CLI_TEST(test_recipes_do_what_they_show),
    };
    return RUN_TESTS(tests);
}
