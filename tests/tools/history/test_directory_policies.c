/* `varve retain --path`, and what views and commands show of a directory with its own policy. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

#define DEFAULT_POLICY "all:48h+hourly:14d+daily:90d"

/* Snapshot "first" has version 1 of both files, $T has version 2, and the present version 3. The
 * directory db has given $T up. */
static struct path make_history(struct mount_rig *rig) {
    cli_mount(rig);
    shell("cd mnt; mkdir -p db/sub src; echo 1 >db/sub/f; echo 1 >src/f; varve snapshot create . "
          "first;"
          "echo 2 >db/sub/f; echo 2 >src/f");
    const struct path then = mark("T");
    shell("cd mnt; echo 3 >db/sub/f; echo 3 >src/f; varve retain . all:0 --path db --yes;"
          "varve gc .");
    return then;
}

static void check_setting(const char *target) {
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", target, "all:1h", "--path", "a"));
    assert_one_line(CLI_FAILED, "quota", VARVE("retain", target, "+max:1G", "--path", "a"));
    assert_one_line(CLI_FAILED, "whole store", VARVE("retain", target, "+lock:1d", "--path", "a"));
    assert_one_line(CLI_FAILED, "only a directory", VARVE("retain", target, "--path", "file"));
    assert_one_line(CLI_FAILED, "check the path", VARVE("retain", target, "--path", "none"));
    assert_contains(cli_ok(VARVE("retain", target, "--path", "a"))->err, "/a follows the store");
    assert_string_equal(cli_ok(VARVE("retain", target, "+daily:1y", "--path", "a"))->out,
                        "all:48h+hourly:14d+daily:365d\n");
    assert_contains(cli_ok(VARVE("retain", target, "--path", "a/b"))->err, "/a/b follows /");
    assert_string_equal(cli_ok(VARVE("retain", target))->out, DEFAULT_POLICY "\n");
    assert_contains(cli_ok(VARVE("status", target))->out, "all:48h+hourly:14d+daily:365d in /a\n");
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", target, "inherit", "--path", "a"));
    assert_string_equal(cli_ok(VARVE("retain", target, "inherit", "--path", "a", "--yes"))->out,
                        DEFAULT_POLICY "\n");
}

static void test_retain_sets_and_removes_a_directory_s_policy_mounted_or_not(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/a/b; touch mnt/file");
    check_setting("mnt");
    assert_one_line(CLI_FAILED, "--path", VARVE("retain", "mnt/a", "all:forever"));
    assert_string_equal(cli_ok(VARVE("retain", "mnt/a"))->out, DEFAULT_POLICY "\n");
    assert_string_equal(
        shell("cd mnt/a; varve retain . all:forever --path b; varve retain . --path b/"),
        "all:forever\nall:forever\n");
    mount_rig_unmount(*state);
    cli_ok(VARVE("retain", "store", "inherit", "--path", "store/a/b", "--yes"));
    check_setting("store");
}

static void test_retain_keeps_less_only_outside_a_run_wherever_the_directory_was(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p legal/old; varve run -- varve retain . all:forever --path legal;"
          "mv legal/old old");
    assert_one_line(CLI_FAILED, "--yes", VARVE("retain", "mnt", DEFAULT_POLICY, "--path", "old"));
    assert_contains(shell("cd mnt; ! varve run -- varve retain . all:1y --path old --yes 2>&1"),
                    "may not destroy history");
}

static void test_lock_overrides_a_directory_s_policy(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir db; echo 1 >db/f; varve retain . +lock:1h");
    mark("T");
    assert_contains(shell("cd mnt; echo 2 >db/f; varve retain . all:0 --path db --yes 2>&1"),
                    "lock:1h covers this directory");
    assert_string_equal(shell("varve gc mnt >/dev/null; cat mnt/.snapshots/$T/db/f"), "1\n");
}

static void test_view_refuses_a_directory_that_has_given_its_time_up(void **state) {
    const struct path view = path_join("mnt/.snapshots", make_history(*state).text);
    struct stat status;
    assert_errno(stat(path_join(view.text, "db").text, &status), ENODATA);
    assert_errno(stat(path_join(view.text, "db/missing").text, &status), ENODATA);
    assert_string_equal(shell("cd mnt/.snapshots; cat $T/src/f first/db/sub/f; ls -f $T/ | sort"),
                        "2\n1\n.\n..\ndb\nsrc\n");
    assert_string_equal(shell("cat mnt/.versions/db/sub/f/*"), "1\n3\n");
    assert_string_equal(shell("varve log mnt/db/sub/f 2>/dev/null | wc -l"), "2\n");
    assert_contains(cli_ok(VARVE("log", "mnt"))->err, "/db keeps all:0");
}

static void test_descriptor_of_a_path_in_a_view_fails_once_its_time_is_given_up(void **state) {
    cli_mount(*state);
    shell("mkdir -p mnt/db/sub; echo 1 >mnt/db/sub/f");
    const struct path sub = path_format("mnt/.snapshots/%s/db/sub", mark("T").text);
    const int dir = assert_sys(open(sub.text, O_PATH));
    const int file = assert_sys(openat(dir, "f", O_PATH));
    shell("cd mnt; echo 2 >db/sub/f; varve retain . all:0 --path db --yes; varve gc .");
    assert_errno(openat(dir, ".", O_RDONLY), ENODATA);
    assert_errno(openat(dir, "f", O_RDONLY), ENODATA);
    assert_errno(open(path_format("/proc/self/fd/%d", file).text, O_RDONLY), ENODATA);
    assert_sys(close(file));
    assert_sys(close(dir));
}

static void test_longer_policy_keeps_the_way_to_its_directory_open(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p legal/contracts; echo 1 | tee legal/note legal/contracts/c;"
          "ln legal/contracts/c linked; varve retain . all:1y --path legal/contracts");
    const struct path view = path_join("mnt/.snapshots", mark("T").text);
    shell("cd mnt; mv legal/contracts/c moved; echo 2 >moved; rm -r legal;"
          "varve retain . all:0 --yes; varve gc .");
    for (int mounts = 0; mounts < 2; mounts++) {
        assert_text(path_join(view.text, "legal/contracts/c").text, "1\n");
        assert_errno(open(path_join(view.text, "legal/note").text, O_RDONLY), ENODATA);
        assert_contains(shell("! ls mnt/.snapshots/$T/legal 2>&1"), "No data available");
        mount_rig_unmount(*state);
        shell("varve fsck store --repair; [ -e copy ] || varve copy store copy");
        cli_mount(*state);
    }
    assert_contains(cli_ok(VARVE("status", "copy"))->out, "all:365d in /legal/contracts, deleted");
    assert_string_equal(shell("cat mnt/.versions/legal/contracts/c/*; ls mnt/.versions/legal"),
                        "1\ncontracts\n");
    assert_string_equal(shell("cd mnt; varve restore legal/contracts --at $T >/dev/null;"
                              "cat legal/contracts/c; varve retain . --path legal/contracts"),
                        "1\nall:365d\n");
}

static void test_restore_asks_for_nearest_and_then_takes_it_for_that_directory_alone(void **state) {
    const struct path then = make_history(*state);
    static const char *const paths[] = {"mnt", "mnt/db", "mnt/db/sub/f", "mnt/db/missing"};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        assert_sys(setenv("P", paths[i], true));
        assert_contains(shell("! varve restore $P --at $T 2>&1"), "add --nearest");
    }
    assert_string_equal(shell("cat mnt/src/f mnt/db/sub/f"), "3\n3\n");
    cli_ok(VARVE("restore", "mnt", "--at", then.text, "--exclude", "db"));
    assert_string_equal(shell("cat mnt/src/f mnt/db/sub/f; echo 4 >mnt/src/f"), "2\n3\n");
    assert_contains(cli_ok(VARVE("restore", "mnt", "--at", then.text, "--nearest"))->err,
                    "/db no longer keeps that time");
    assert_string_equal(shell("cat mnt/src/f mnt/db/sub/f"), "2\n1\n");
    shell("echo 5 >mnt/db/sub/f; varve restore mnt/db/sub/f --at $T --nearest");
    assert_text("mnt/db/sub/f", "1\n");
}

static void
test_restore_with_nearest_copies_or_skips_a_directory_below_a_missing_one(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p top/db; echo 1 | tee top/f top/db/f; varve snapshot create . first;"
          "mkdir top/late; echo 2 | tee top/f top/db/f top/late/f");
    mark("T");
    shell("cd mnt; for d in db late; do varve retain . all:0 --path top/$d --yes; done;"
          "rm -r top; varve gc .");
    assert_contains(shell("varve restore mnt/top --at $T --nearest 2>&1"), "/top/late': ");
    assert_string_equal(shell("cd mnt/top; ls; cat f db/f"), "db\nf\n2\n1\n");
}

static void test_diff_and_undo_say_what_a_directory_has_given_up(void **state) {
    make_history(*state);
    const char *const said = shell("! varve diff mnt $T 2>&1");
    assert_contains(said, "M\tsrc/f\n");
    assert_contains(said, "incomplete: /");
    assert_contains(said, "/mnt/db no longer keeps that time");
    assert_string_equal(shell("varve diff mnt $T --exclude db"), "M\tsrc/f\n");
    assert_contains(shell("varve diff mnt/db $T -p"), "-1\n+3\n");

    shell("cd mnt; varve run --name job -- sh -c 'echo 4 >db/sub/f; echo 4 >src/f'; touch later;"
          "varve gc .");
    assert_contains(shell("! varve diff mnt --run job 2>&1"), "/db/sub/f no longer keeps");
    assert_contains(shell("! varve undo mnt --run job --partial 2>&1"),
                    "has not kept every moment");
    assert_string_equal(shell("cat mnt/src/f mnt/db/sub/f"), "3\n4\n");
}

static void test_policies_and_rules_hold_in_any_store(void **state) {
    mount_rig_mount(*state, NULL);
    shell("cd mnt; mkdir db legal target; varve ignore add . target; varve retain . all:1y --path "
          "legal;"
          "echo 1 | tee f db/f legal/f target/f");
    mark("T");
    shell("cd mnt; echo 2 | tee f db/f legal/f; varve retain . all:0 --path db --yes; varve gc .");
    assert_string_equal(shell("cd mnt/.snapshots/$T; cat f; ls target; ! cat db/f"), "1\n");
    shell("cd mnt; varve retain . all:0 --yes; varve gc .");
    assert_string_equal(shell("cd mnt/.snapshots/$T; cat legal/f; cat f 2>/dev/null || echo gone"),
                        "1\ngone\n");
}

static void test_repair_without_the_rules_shows_no_other_content(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir db; echo 1 >db/f; varve snapshot create . first; echo 2 >db/f");
    mark("T");
    shell("cd mnt; echo 3 >db/f; varve retain . all:0 --path db --yes; varve gc .");
    mount_rig_unmount(*state);
    assert_contains(shell("rm store/*.retention; varve fsck store --repair 2>&1 || true"),
                    "policy of a directory");
    cli_mount(*state);
    assert_string_equal(shell("cd mnt; cat .snapshots/first/db/f db/f;"
                              "cat .snapshots/$T/db/f 2>/dev/null || echo gone"),
                        "1\n3\ngone\n");
}

static void test_retain_takes_a_directory_that_is_or_was_ignored(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell("cd mnt; mkdir -p target/sub; varve ignore add . target;"
              "varve retain . all:forever --path target/sub; varve ignore remove . target;"
              "varve retain . all:forever --path target; varve retain . inherit --path target/sub"),
        "all:forever\nall:forever\nall:forever\n");
}

static void test_snapshot_of_a_past_time_names_a_directory_that_it_lacks(void **state) {
    const struct path then = make_history(*state);
    assert_contains(cli_ok(VARVE("snapshot", "create", "mnt", "late", "--at", then.text))->err,
                    "/mnt/db no longer keeps that time");
    assert_null(strstr(cli_ok(VARVE("snapshot", "create", "mnt", "again", "--at", "first"))->err,
                       "incomplete"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_retain_sets_and_removes_a_directory_s_policy_mounted_or_not),
        CLI_TEST(test_retain_keeps_less_only_outside_a_run_wherever_the_directory_was),
        CLI_TEST(test_retain_takes_a_directory_that_is_or_was_ignored),
        CLI_TEST(test_snapshot_of_a_past_time_names_a_directory_that_it_lacks),
        CLI_TEST(test_lock_overrides_a_directory_s_policy),
        CLI_TEST(test_view_refuses_a_directory_that_has_given_its_time_up),
        CLI_TEST(test_descriptor_of_a_path_in_a_view_fails_once_its_time_is_given_up),
        CLI_TEST(test_longer_policy_keeps_the_way_to_its_directory_open),
        CLI_TEST(test_restore_asks_for_nearest_and_then_takes_it_for_that_directory_alone),
        CLI_TEST(test_restore_with_nearest_copies_or_skips_a_directory_below_a_missing_one),
        CLI_TEST(test_diff_and_undo_say_what_a_directory_has_given_up),
        CLI_TEST(test_policies_and_rules_hold_in_any_store),
        CLI_TEST(test_repair_without_the_rules_shows_no_other_content),
    };
    return RUN_TESTS(tests);
}
