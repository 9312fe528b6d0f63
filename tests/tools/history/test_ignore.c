/* `varve ignore`, and what views and commands show of ignored directories. */
#include <stdio.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

/* $BEFORE has version 1 of both files. At $T the rule is in force, and they have version 2. */
static void make_history(struct mount_rig *rig) {
    cli_mount(rig);
    shell("cd mnt; mkdir -p app/target/sub; echo 1 | tee app/main app/target/sub/out");
    mark("BEFORE");
    shell("cd mnt; varve ignore add . target '*.cache'; echo 2 | tee app/main app/target/sub/out");
    mark("T");
}

static void check_rules(const char *target) {
    assert_one_line(CLI_FAILED, "without a slash", VARVE("ignore", "add", target, "x", "a/b"));
    assert_string_equal(cli_ok(VARVE("ignore", "list", target))->out, "");
    cli_ok(VARVE("ignore", "add", target, "target", ".venv", "target"));
    assert_string_equal(cli_ok(VARVE("ignore", "list", target))->out, "target\n.venv\n");
    assert_contains(cli_ok(VARVE("ignore", "list", target, "--json"))->out, "{\"glob\":");
    assert_contains(cli_ok(VARVE("status", target))->out, "ignored      .venv\n");
    assert_one_line(CLI_FAILED, "no rule 'x'", VARVE("ignore", "remove", target, "target", "x"));
    cli_ok(VARVE("ignore", "remove", target, "target", ".venv", "target"));
    assert_string_equal(cli_ok(VARVE("ignore", "list", target))->out, "");
}

static void test_ignore_adds_lists_and_removes_rules_mounted_or_not(void **state) {
    cli_mount(*state);
    check_rules("mnt");
    mount_rig_unmount(*state);
    check_rules("store");
}

static void test_ignore_is_refused_in_a_run_and_under_a_lock(void **state) {
    cli_mount(*state);
    assert_contains(shell("cd mnt; ! varve run -- varve ignore add . src 2>&1"), "may not destroy");
    shell("cd mnt; varve ignore add . a b; varve run -- varve ignore remove . a;"
          "varve retain . +lock:1h");
    assert_one_line(CLI_FAILED, "locked", VARVE("ignore", "add", "mnt", "src"));
    assert_string_equal(cli_ok(VARVE("ignore", "list", "mnt"))->out, "b\n");
}

static void test_ignored_directory_is_empty_in_views_from_the_rule_on(void **state) {
    make_history(*state);
    shell("cd mnt; mkdir new.cache; : >new.cache/f; mkfifo file.cache; varve snapshot create . s");
    assert_string_equal(
        shell("cd mnt/.snapshots/s; find . -mindepth 1 | sort; stat -c %h app/target"),
        "./app\n./app/main\n./app/target\n./file.cache\n./new.cache\n2\n");
    assert_errno(access("mnt/.snapshots/s/app/target/sub", F_OK), ENOENT);
    assert_string_equal(shell("cd mnt; cat .snapshots/$BEFORE/app/target/sub/out app/target/sub/out"
                              " .versions/app/target/sub/out/*; ls .versions/new.cache"),
                        "1\n2\n1\n");
    assert_string_equal(shell("varve log mnt --since $BEFORE | cut -f2,4 | cut -d' ' -f1"),
                        "saved\tapp/main\ncreated\tnew.cache/\ncreated\tfile.cache\n");
    assert_contains(cli_ok(VARVE("log", "mnt"))->err, "directories named target, *.cache");
    assert_contains(cli_ok(VARVE("log", "mnt/app/target/sub"))->err, "is ignored");
    assert_string_equal(shell("varve diff mnt/app $BEFORE"), "M\tapp/main\n");
    assert_contains(shell("! varve diff mnt/app/target $T 2>&1"), "is ignored");

    assert_string_equal(
        shell("cd mnt; varve ignore remove . target; ls -A .snapshots/$T/app/target;"
              "cat .snapshots/now/app/target/sub/out"),
        "2\n");
}

static void test_rename_and_link_cross_the_boundary_and_erase_no_history(void **state) {
    make_history(*state);
    assert_sys(link("mnt/app/target/sub/out", "mnt/app/linked"));
    assert_sys(rename("mnt/app/main", "mnt/app/target/main"));
    assert_string_equal(shell("cd mnt; varve diff . $T"), "A\tapp/linked\nD\tapp/main\n");
    mark("LINKED");
    assert_sys(rename("mnt/app", "mnt/target"));
    assert_string_equal(shell("cd mnt; echo 3 | tee target/linked target/target/main >/dev/null;"
                              "varve gc . >/dev/null;"
                              "cat .snapshots/$T/app/main .snapshots/$LINKED/app/linked"),
                        "2\n2\n");
    assert_sys(rename("mnt/target/target/main", "mnt/main"));
    assert_string_equal(shell("cat mnt/.versions/main/*"), "3\n");
}

static void test_restore_leaves_what_an_ignored_directory_holds(void **state) {
    make_history(*state);
    shell("cd mnt; mkdir -p new/target; echo 3 | tee app/main app/target/sub/out new/target/f;"
          "varve restore . --at $T");
    assert_string_equal(shell("cd mnt; cat app/main app/target/sub/out new/target/f"), "2\n3\n3\n");
    assert_contains(shell("varve restore mnt/app --at $BEFORE 2>&1"), "/app/target': ");
    assert_contains(shell("! varve restore mnt/app/target/sub --at $BEFORE 2>&1"), "ignored");

    shell("varve ignore remove mnt target");
    assert_contains(shell("varve restore mnt/app --at $T 2>&1"), "was ignored at that time");
    assert_contains(shell("! varve restore mnt/app/target/sub/out --at $T 2>&1"), "ignored");
    assert_text("mnt/app/target/sub/out", "3\n");

    assert_string_equal(
        shell("cd mnt; rm -r app; varve restore app --at $T >/dev/null; find app | sort"),
        "app\napp/main\napp/target\n");
    shell("cd mnt; varve ignore add . target; varve restore app --at $BEFORE");
    assert_text("mnt/app/target/sub/out", "1\n");
}

static void test_undo_leaves_what_a_run_did_in_ignored_directories(void **state) {
    make_history(*state);
    shell("cd mnt; varve run --name build -- sh -c 'mkdir new; echo 3 >new/tag; mv new lib.cache;"
          "echo 3 | tee app/main app/target/sub/out app/target/new lib.cache/f'; varve gc .");
    assert_string_equal(shell("varve diff mnt --run build"),
                        "M\tapp/main\nA\tlib.cache/\nA\tlib.cache/tag\n");
    assert_contains(shell("varve undo mnt --run build 2>&1"), "without history stays");
    assert_string_equal(shell("cd mnt; cat app/main app/target/sub/out app/target/new lib.cache/*"),
                        "2\n3\n3\n3\n3\n");
}

static void test_undo_brings_back_what_a_run_deleted_under_an_ignored_name(void **state) {
    make_history(*state);
    shell("cd mnt; mkdir src; echo 1 | tee src/f note;"
          "varve run --name job -- sh -c 'mv src target; mv note target; rm -r target';"
          "varve gc .; varve undo . --run job");
    assert_string_equal(shell("cd mnt; cat src/f note; ls"), "1\n1\napp\nnote\nsrc\n");
}

#define MARK "setfattr -n user.varve.history "

static void test_attribute_ignores_one_directory_that_need_not_be_empty(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir build; echo 1 | tee f build/f");
    mark("BEFORE");
    shell("cd mnt; " MARK "-v off build; echo 2 >build/f; ! " MARK "-v on build; ! " MARK
          "-v off f;"
          "! " MARK "-v off .");
    assert_sys(rename("mnt/f", "mnt/build/g"));
    assert_sys(rename("mnt/build", "mnt/out"));
    mark("T");
    assert_string_equal(
        shell("cd mnt; getfattr -d out .snapshots/$BEFORE/build; ls .snapshots/$T/out;"
              "cat .snapshots/$BEFORE/build/f"),
        "# file: out\nuser.varve.history=\"off\"\n\n1\n");
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "no history in /out\n");

    shell("cd mnt; rm -r out; varve restore out --at $T; echo 3 >out/f");
    assert_string_equal(shell("cd mnt; ls .snapshots/now/out; setfattr -x user.varve.history out;"
                              "! setfattr -x user.varve.history out; cat .snapshots/now/out/f"),
                        "3\n");
}

static void test_ignored_directory_gives_its_space_back_whatever_the_snapshots(void **state) {
    cli_mount(*state);
    shell(
        "cd mnt; mkdir build target; " MARK "-v off build; varve ignore add . target;"
        "for d in build target; do head -c 2M /dev/urandom >$d/f; done; varve snapshot create . s;"
        "echo small >build/f; rm target/f; varve gc .");
    assert_in_range(store_bytes("store"), 0, 1 << 20);
}

static void test_adopt_turns_the_attribute_into_a_rule(void **state) {
    shell("cd mnt; mkdir build; echo 1 | tee f build/f; " MARK "-v off build; cd ..;"
          "varve adopt mnt --store store");
    cli_adopt_daemon(*state, "mnt");
    assert_sys(rename("mnt/f", "mnt/build/g"));
    assert_string_equal(shell("cd mnt; ls .snapshots/now/build; cat build/*"), "1\n1\n");
}

static void test_directory_that_format_1_has_marked_goes_on_as_it_was(void **state) {
    init_with_old_mark("build");
    assert_int_equal(number_field(cli_json(VARVE("status", "store", "--json")), "format"), 1);
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; echo 1 >build/f; " MARK "-v off build; varve ignore add . build;"
              "ls .snapshots/now/build; mv build/f f; cat f;"
              "setfattr -x user.varve.history build; getfattr -d build; varve fsck . >&2"),
        "1\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_ignore_adds_lists_and_removes_rules_mounted_or_not),
        CLI_TEST(test_ignore_is_refused_in_a_run_and_under_a_lock),
        CLI_TEST(test_ignored_directory_is_empty_in_views_from_the_rule_on),
        CLI_TEST(test_rename_and_link_cross_the_boundary_and_erase_no_history),
        CLI_TEST(test_restore_leaves_what_an_ignored_directory_holds),
        CLI_TEST(test_undo_leaves_what_a_run_did_in_ignored_directories),
        CLI_TEST(test_undo_brings_back_what_a_run_deleted_under_an_ignored_name),
        CLI_TEST(test_attribute_ignores_one_directory_that_need_not_be_empty),
        CLI_TEST(test_ignored_directory_gives_its_space_back_whatever_the_snapshots),
        CLI_TEST(test_adopt_turns_the_attribute_into_a_rule),
        CLI_TEST(test_directory_that_format_1_has_marked_goes_on_as_it_was),
    };
    return RUN_TESTS(tests);
}
