/* log, diff and du, which must say the same whether or not the store is mounted. */
#include <sys/stat.h>

#include "tests/tools/history/history_rig.h"

static void test_log_of_a_file_has_a_line_for_each_save(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo one >f; echo three >.f.new; mv .f.new f; chmod 600 f; mv f g");
    const char *const wanted = "created\t0\tf\n"
                               "saved\t4\tf\n"
                               "saved\t6\t.f.new\tf\n"
                               "attributes\t6\tf\n"
                               "renamed\t6\tf\tg\n";
    assert_string_equal(shell("varve log mnt/f | cut -f2-"), wanted);
    assert_string_equal(
        shell("for t in $(varve log mnt/f | awk '$2 == \"saved\" { print $1 }'); do "
              "cat mnt/.snapshots/$t/f; done"),
        "one\nthree\n");
    mount_rig_unmount(*state);
    assert_string_equal(shell("varve log store/f | cut -f2-"), wanted);
}

static void test_log_since_shows_when_a_runaway_script_began(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/d/e; echo a >mnt/d/e/a; echo b >mnt/d/b; echo c >mnt/c");
    const struct path calm = mark("CALM");
    assert_string_equal(cli_ok(VARVE("log", "mnt/d", "--since", calm.text))->out, "");
    shell("rm mnt/c mnt/d/b; rm -r mnt/d/e");
    assert_string_equal(shell("varve log mnt/d --since $CALM | cut -f2-"),
                        "deleted\t2\td/b\ndeleted\t2\td/e/a\ndeleted\t-\td/e/\n");
    /* The store is younger than that, which is no reason to refuse. */
    shell("cmp <(varve log mnt --since 30m-ago) <(varve log mnt)");
}

static void test_diff_tells_content_attributes_and_renames_apart(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir dir; for f in gone edited chmodded same dir/x; do echo $f >$f; done; "
          "mkdir .snapshots/before; rm gone; echo more >>edited; chmod 600 chmodded; mv dir moved; "
          ": >new; mkdir .snapshots/after");
    const char *const wanted = "m\tchmodded\nM\tedited\nD\tgone\nR\tdir/\tmoved/\nA\tnew\n";
    assert_string_equal(cli_ok(VARVE("diff", "mnt", "before"))->out, wanted);
    assert_string_equal(cli_ok(VARVE("diff", "mnt/gone", "after", "before"))->out, "A\tgone\n");
    assert_string_equal(cli_ok(VARVE("diff", "mnt", "after", "now"))->out, "");
    text_write("mnt/later", "");
    mount_rig_unmount(*state);
    assert_string_equal(cli_ok(VARVE("diff", "store", "before", "after"))->out, wanted);
    assert_string_equal(cli_ok(VARVE("diff", "store", "after", "now"))->out, "A\tlater\n");
}

static void test_du_finds_the_path_that_holds_the_history(void **state) {
    cli_mount(*state);
    assert_sys(mkdir("mnt/cache", 0755));
    noise_write("mnt/cache/blob", 1, 3 * VV_MIB);
    noise_write("mnt/kept", 2, VV_MIB);
    noise_write("mnt/kept", 3, 2 * VV_MIB);
    shell("rm -r mnt/cache");
    const char *const wanted = "0\t3145728\tcache/\n2097152\t1048576\tkept\n2097152\t4194304\t./\n";
    assert_string_equal(cli_ok(VARVE("du", "mnt", "--bytes"))->out, wanted);
    assert_contains(cli_ok(VARVE("du", "mnt/cache"))->out, "3.0 MiB\tcache/blob\n");
    mount_rig_unmount(*state);
    assert_string_equal(cli_ok(VARVE("du", "store", "-b"))->out, wanted);
}

static void test_names_cannot_break_a_line_or_steer_the_terminal(void **state) {
    cli_mount(*state);
    const struct path empty = mark("EMPTY");
    text_write("mnt/a\tb\n\033[2J\\\xe9", "x");
    const char *const shown = "\ta\\x09b\\x0a\\x1b[2J\\\\\\xe9\n";
    assert_contains(cli_ok(VARVE("log", "mnt"))->out, shown);
    assert_contains(cli_ok(VARVE("diff", "mnt", empty.text))->out, shown);
    assert_contains(cli_ok(VARVE("du", "mnt"))->out, shown);
}

static void test_path_that_never_existed_is_an_error(void **state) {
    cli_mount(*state);
    assert_one_line(CLI_FAILED, "/typo'", VARVE("log", "mnt/typo"));
    assert_one_line(CLI_FAILED, "/typo'", VARVE("du", "mnt/typo"));
    assert_contains(shell("! varve diff mnt/typo now 2>&1"), "typo");
}

static void test_commands_that_only_read_leave_an_unmounted_store_untouched(void **state) {
    cli_mount(*state);
    shell("echo old >mnt/f; mkdir mnt/.snapshots/s; echo new >mnt/f");
    mount_rig_kill(*state);
    shell("rm store/control.sock; state() { find store -type f -printf '%p %s %C@\\n'; }; "
          "before=$(state); "
          "varve status store; varve snapshot list store; varve inspect regions store; "
          "varve log store; varve diff store s now; varve du store; varve retain store; "
          "varve gc store --dry-run all:0; varve restore store --at s --dry-run; "
          "diff <(echo \"$before\") <(state)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_log_of_a_file_has_a_line_for_each_save),
        CLI_TEST(test_log_since_shows_when_a_runaway_script_began),
        CLI_TEST(test_diff_tells_content_attributes_and_renames_apart),
        CLI_TEST(test_du_finds_the_path_that_holds_the_history),
        CLI_TEST(test_names_cannot_break_a_line_or_steer_the_terminal),
        CLI_TEST(test_path_that_never_existed_is_an_error),
        CLI_TEST(test_commands_that_only_read_leave_an_unmounted_store_untouched),
    };
    return RUN_TESTS(tests);
}
