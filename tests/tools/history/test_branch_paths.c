/* Commands that are given a path in a branch act there, and never on the main tree. */
#include <sys/inotify.h>
#include <unistd.h>

#include "tests/tools/history/branch_scripts.h"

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
                                       "said \"bash.*has 'd/f' open\";"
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

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_log_diff_and_du_read_the_branch),
        CLI_TEST(test_restore_and_its_undo_change_only_the_branch_and_raise_events),
        CLI_TEST(test_restore_minds_only_the_writers_in_its_own_tree),
        CLI_TEST(test_restore_copies_between_trees_but_changes_one_at_a_time),
        CLI_TEST(test_path_in_no_branch_is_refused),
        CLI_TEST(test_store_stands_for_the_mount_also_in_a_branch),
    };
    return RUN_TESTS(tests);
}
