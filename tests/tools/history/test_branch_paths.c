/* Commands that are given a path in a branch act there, and never on the main tree. */
#include <signal.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "tests/tools/history/branch_scripts.h"
#include "tests/tools/machine.h"

/* The main tree and the branch "a" have both changed d/f since the snapshot "start". */
static void mount_with_branch(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir d; echo old >d/f; quiet varve snapshot create . start; branch a;"
                   "echo main >d/f; echo branch >$B/a/d/f; echo new >$B/a/d/new");
}

static void test_log_diff_and_du_read_the_branch(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(IN_MOUNT "exec 2>/dev/null; varve diff $B/a start; cd $B/a/d;"
                                       "varve diff f start -p | tail -n2;"
                                       "varve log -r . --since start | cut -f2,4- | grep -c new;"
                                       "varve du . | grep -c d/new; varve du $TOP/mnt/d | wc -l;"
                                       "quiet varve inspect path new; quiet varve status ."),
                        "M\td/f\nA\td/new\n-old\n+branch\n2\n1\n3\n");
}

static void test_inspect_names_the_table_that_stores_each_cell(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(IN_MOUNT
                              "tables() { varve inspect path $1 | grep -o '^varve[^ ]*' | uniq; };"
                              "branch b --from a; tables $B/b/d/new; branch c; tables $B/c/d/f"),
                        "varve.fs.branch.a\nvarve.fs\n");
}

static void test_restore_and_its_undo_change_only_the_branch_and_raise_events(void **state) {
    mount_with_branch(state);
    const int watch = assert_sys(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    assert_sys(inotify_add_watch(watch, "mnt/.varve/branches/a/d", IN_DELETE));
    assert_string_equal(shell(IN_MOUNT "cat $B/a/d/*; quiet varve restore $B/a/d --at start;"
                                       "cat $B/a/d/* d/*; cd /; bash $TOP/out >/dev/null 2>&1;"
                                       "cat $B/a/d/* $TOP/mnt/d/*"),
                        "branch\nnew\nold\nmain\nbranch\nnew\nmain\n");
    char events[512];
    assert_true(read(watch, events, sizeof events) > 0);
    close(watch);
}

static void test_restore_minds_only_the_writers_in_its_own_tree(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(IN_MOUNT "exec 3>>$B/a/d/f; status varve restore $B/a/d --at start;"
                                       "said \"bash.*has '.*/d/f' open\";"
                                       "status varve restore d --at start; cat d/f $B/a/d/f"),
                        "1\n0\nold\nbranch\n");
}

static void test_restore_copies_between_trees_but_changes_one_at_a_time(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(IN_MOUNT "quiet varve restore $B/a/d --at now --to theirs;"
                                       "quiet varve restore d/f --at now --to $B/a/ours;"
                                       "cat theirs/* $B/a/ours;"
                                       "status varve restore $B/a/d/f --at now --to d/f;"
                                       "said 'replaces nothing';"
                                       "status varve restore d $B/a/d --at start;"
                                       "said 'one at a time'; cat d/f $B/a/d/f"),
                        "branch\nnew\nmain\n1\n1\nmain\nbranch\n");
}

static void test_path_in_no_branch_is_refused(void **state) {
    mount_with_branch(state);
    assert_refused(*state, "no branch 'b'",
                   VARVE("restore", "mnt/.varve/branches/b/d", "--at", "start"));
    assert_refused(*state, "only lists the branches", VARVE("log", "mnt/.varve/branches"));
    assert_text("mnt/d/f", "main\n");
}

static void test_store_stands_for_the_mount_also_in_a_branch(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell("S=store/.varve/branches/a; exec 2>/dev/null; varve unmount mnt;"
                              "varve restore $S/d --at start >undo; varve diff $S start;"
                              "varve diff store start; bash undo >/dev/null; varve diff $S start"),
                        "M\td/f\nM\td/f\nA\td/new\n");
}

static void test_settings_that_reach_the_main_tree_are_not_changed_through_a_branch(void **state) {
    mount_with_branch(state);
    assert_string_equal(
        shell(IN_MOUNT
              "refused() { status varve \"$@\"; said 'shares.*the main tree'; };"
              "refused retain $B/a all:0 --yes; refused retain $B/a --path $B/a all:0 --yes;"
              "refused retain . --path $B/a/d all:0 --yes; refused ignore add $B/a d;"
              "refused quota set $B/a/d 1M; mkdir $B/a/own;"
              "quiet varve retain $B/a --path own all:0 --yes;"
              "quiet varve quota set $B/a/own 1M; varve quota list $B/a | grep -c own;"
              "varve retain $B/a; varve retain $B/a --path own; varve quota list ."),
        "1\n1\n1\n1\n1\n1\nall:48h+hourly:14d+daily:90d\nall:0\n");
}

/* `run_in DIR CODE` is a quiet run, and `again` runs the last command that was printed. */
#define WITH_RUNS                                                                                  \
    IN_MOUNT "run_in() { (cd $1; quiet varve run -- bash -euc \"$2\"); }; "                        \
             "again() { (cd /; quiet bash -c \"$(tail -n1 $TOP/out)\"); }; "

static void test_run_is_listed_with_its_branch_and_is_undone_there(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(WITH_RUNS "run_in . 'echo one >made'; run_in $B/a/d 'rm f';"
                                        "varve runs | cut -f1,7; varve runs $B/a | cut -f1;"
                                        "quiet varve diff . --run 2; said \"made in branch 'a'\";"
                                        "quiet varve undo; said 'undone there'; cat $B/a/d/f made;"
                                        "again; ls $B/a/d; cat d/f"),
                        "1\n2\tbranch a\n2\nbranch\none\nnew\nmain\n");
}

static void test_last_run_in_a_branch_is_that_branchs_own(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(WITH_RUNS "branch b; run_in $B/a 'rm d/f'; run_in $B/b 'rm d/f';"
                                        "run_in . 'rm d/f'; cd $B/a/d; quiet varve undo;"
                                        "cat f; find $B/b/d $TOP/mnt/d -type f"),
                        "branch\n");
}

static void test_run_of_a_deleted_branch_is_not_its_namesakes(void **state) {
    mount_with_branch(state);
    assert_string_equal(shell(WITH_RUNS "run_in . 'echo one >made'; run_in $B/a 'rm d/f';"
                                        "varve branch delete . a --yes; branch a;"
                                        "varve runs | cut -f7 | tail -n1; varve runs $B/a;"
                                        "quiet varve undo; said 'has been deleted'; cat made"),
                        "deleted branch a\none\n");
}

static void test_branch_is_not_deleted_under_a_run(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(WITH_RUNS "branch a; mkfifo $TOP/{ready,go};"
                                        "run_in $B/a \"cd /; echo >$TOP/ready; read <$TOP/go\" &"
                                        "read <$TOP/ready; varve branch delete . a 2>&1 |"
                                        "grep -c 'run 1 .*--yes' || true; echo >$TOP/go; wait;"
                                        "varve branch delete . a"),
                        "1\n");
}

static void test_commands_find_the_branch_behind_a_bind_mount(void **state) {
    require_root();
    mount_with_branch(state);
    assert_string_equal(shell("mkdir bound; unshare -m bash -euc '"
                              "mount --bind mnt/.varve/branches/a/d bound; cd bound;"
                              "varve diff . start; varve restore . --at start >../undo; cat *;"
                              "varve branch create . b; varve branch list . | cut -f1,2;"
                              "bash ../undo >/dev/null; cat * ../mnt/d/*' 2>/dev/null"),
                        "M\td/f\nA\td/new\nold\na\t-\nb\ta\nbranch\nnew\nmain\n");
}

static void test_command_that_a_restore_prints_in_a_run_works_outside_it(void **state) {
    require_root();
    mount_with_branch(state);
    assert_string_equal(shell(WITH_RUNS "quiet varve run --branch a -- varve restore d --at start;"
                                        "cat $B/a/d/*; again; cat $B/a/d/* d/*"),
                        "old\nbranch\nnew\nmain\n");
}

static void test_dead_mount_of_a_branch_still_stands_for_the_branch(void **state) {
    mount_with_branch(state);
    cli_ok(VARVE("unmount", "mnt"));
    assert_int_equal(mount_rig_wait(*state), 0);
    mount_rig_mount(*state, "branch=a");
    assert_sys(kill(((struct mount_rig *)*state)->daemon, SIGKILL));
    (void)mount_rig_wait(*state);
    assert_string_equal(shell("exec 2>/dev/null; varve restore mnt/d --at start >/dev/null;"
                              "varve diff store/.varve/branches/a start; varve diff store start"),
                        "M\td/f\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_log_diff_and_du_read_the_branch),
        CLI_TEST(test_inspect_names_the_table_that_stores_each_cell),
        CLI_TEST(test_restore_and_its_undo_change_only_the_branch_and_raise_events),
        CLI_TEST(test_restore_minds_only_the_writers_in_its_own_tree),
        CLI_TEST(test_restore_copies_between_trees_but_changes_one_at_a_time),
        CLI_TEST(test_settings_that_reach_the_main_tree_are_not_changed_through_a_branch),
        CLI_TEST(test_run_is_listed_with_its_branch_and_is_undone_there),
        CLI_TEST(test_last_run_in_a_branch_is_that_branchs_own),
        CLI_TEST(test_run_of_a_deleted_branch_is_not_its_namesakes),
        CLI_TEST(test_branch_is_not_deleted_under_a_run),
        CLI_TEST(test_commands_find_the_branch_behind_a_bind_mount),
        CLI_TEST(test_command_that_a_restore_prints_in_a_run_works_outside_it),
        CLI_TEST(test_dead_mount_of_a_branch_still_stands_for_the_branch),
        CLI_TEST(test_path_in_no_branch_is_refused),
        CLI_TEST(test_store_stands_for_the_mount_also_in_a_branch),
    };
    return RUN_TESTS(tests);
}
