/* `varve branch diff` and `merge`, as a user runs them. tests/fs/merge/ has the rules. */
#include <sys/inotify.h>
#include <unistd.h>

#include "tests/fs/views/shim.h"
#include "tests/tools/history/branch_scripts.h"

/* The main tree and the branch "a" have changed different lines of d/f. */
static void mount_with_changes(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "mkdir d; seq 5 >d/f; echo old >gone; branch a; sed -i s/1/one/ d/f;"
                   "cd $B/a; sed -i s/5/five/ d/f; rm gone; ln -s f d/link");
}

static void test_merge_raises_events_is_a_run_and_can_be_undone(void **state) {
    mount_with_changes(state);
    const int watch = assert_sys(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
    assert_sys(inotify_add_watch(watch, "mnt/d", IN_MOVED_TO));
    assert_string_equal(shell(IN_MOUNT
                              "varve branch diff . a; varve branch merge d a --dry-run; cat gone;"
                              "quiet varve branch merge . a; said '1 created, 1 changed, 0 ren';"
                              "cp $TOP/out $TOP/undo; echo $(cat d/link) *; varve branch diff . a;"
                              "varve runs | grep -c merge; bash $TOP/undo >/dev/null 2>&1;"
                              "echo $(cat d/f) *; status varve branch delete . a;"
                              "said 'not merged (1 added, 1 changed, 1 deleted)';"
                              "quiet varve branch merge . a; quiet varve undo; cat gone;"
                              "quiet varve branch merge . a; quiet varve branch delete . a;"
                              "varve snapshot list . | grep -c varve.merge- || true"),
                        "M\td/f\nA\td/link\nD\tgone\nM\td/f\nA\td/link\nD\tgone\nold\n"
                        "one 2 3 4 five d\n1\none 2 3 4 5 d gone\n1\nold\n0\n");
    char events[512];
    assert_true(read(watch, events, sizeof events) > 0);
    close(watch);
}

static void test_patch_gives_the_branchs_tree(void **state) {
    mount_with_changes(state);
    assert_string_equal(shell(IN_MOUNT
                              "mkdir $B/a/m; echo same >$B/a/m/f;"
                              "quiet varve branch merge . a; cp -a $B/a $TOP/copy;"
                              "cd $B/a; mv m n; echo 6 >>d/f; cd $TOP/copy;"
                              "varve branch diff $TOP/mnt a -p | git apply; diff -r . $B/a;"
                              "varve branch diff $TOP/mnt a --stat | wc -l"),
                        "3\n");
}

static void test_printed_commands_settle_conflicts_either_way(void **state) {
    mount_with_changes(state);
    assert_string_equal(
        shell(IN_MOUNT "sed -i s/5/FIVE/ d/f; mv d 'd d'; echo new >gone;"
                       "status varve branch merge . a; said 'add --partial'; grep ^conf $TOP/out;"
                       "sed -n 's/^  the [a-z]*.s: //p' $TOP/out >$TOP/sides; ls 'd d'; cd /;"
                       "status eval $(sed -n 1p $TOP/sides); status eval $(sed -n 4p $TOP/sides);"
                       "cd $TOP/mnt; echo $(cat 'd d/link' gone); varve branch diff . a"),
        "3\nconflict\td d/f\tboth have changed the same lines\n"
        "conflict\tgone\tthe branch has deleted it, and the parent has changed it\n"
        "f\n3\n0\n1 2 3 4 five new\n");
}

static void test_file_that_is_open_for_writing_is_in_the_way_only_in_the_parent(void **state) {
    mount_with_changes(state);
    assert_string_equal(shell(IN_MOUNT "exec 3>>d/f 4>>$B/a/d/f; echo 6 >&4;"
                                       "status varve branch merge . a; said \"has '.*/d/f' open\";"
                                       "exec 3>&-; status varve branch merge . a; echo 7 >&4;"
                                       "tail -n1 d/f; varve branch diff . a"),
                        "1\n0\n6\nM\td/f\n");
}

static void test_child_is_merged_into_its_branch_also_unmounted(void **state) {
    mount_with_changes(state);
    assert_string_equal(shell(IN_MOUNT
                              "branch b --from a; echo 1 >$B/b/new; ls $B/a;"
                              "quiet varve branch merge . b; cat $B/a/new; ls;"
                              "bash $TOP/out >/dev/null 2>&1; ls $B/a; cd $TOP;"
                              "quiet varve unmount mnt; quiet varve branch merge store b;"
                              "varve branch merge store a --dry-run | grep new;"
                              "quiet varve branch merge store a; varve branch diff store a;"
                              "quiet varve fsck store"),
                        "d\n1\nd\ngone\nd\nA\tnew\n");
}

static void test_base_outlasts_thinning_and_a_rewind(void **state) {
    struct shim *const shim = shim_start(*state);
    mount_with_changes(state);
    shim->clock_offset_s = shim->asleep_s = INT64_C(1000) * 60 * 60;
    shell(IN_MOUNT "touch later; quiet varve branch merge . a; sed -i s/five/V/ d/f;"
                   "sed -i s/3/three/ $B/a/d/f");
    shim->clock_offset_s = 0;
    mount_rig_unmount(*state);
    shim_stop(shim);
    shell("varve clock rewind store --yes");
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "quiet varve retain . all:0 --yes; quiet varve gc .;"
                                       "varve branch diff . a; quiet varve branch merge . a;"
                                       "echo $(cat d/f)"),
                        "M\td/f\none 2 three 4 V\n");
}

static void test_ignored_directory_is_named_and_keeps_its_branch(void **state) {
    mount_with_changes(state);
    assert_string_equal(
        shell(IN_MOUNT "quiet varve ignore add . build; mkdir $B/a/build;"
                       "touch $B/a/build/o; quiet varve branch merge . a;"
                       "said \"/build' is ignored\"; ls;"
                       "quiet varve branch delete . a || said 'ignored directories';"
                       "ls $B/a/build; rm $B/a/build/o; quiet varve branch delete . a; ls $B"),
        "d\no\n");
}

static void test_bad_arguments_are_refused(void **state) {
    mount_with_changes(state);
    assert_refused(*state, "no branch 'b'", VARVE("branch", "merge", "mnt", "b"));
    assert_refused(*state, "no branch 'b'", VARVE("branch", "diff", "mnt", "b"));
    assert_refused(*state, "has 'x'", VARVE("branch", "merge", "mnt", "a", "--take", "./x/"));
    assert_refused(*state, "either --take or --keep",
                   VARVE("branch", "merge", "mnt", "a", "--take", "d", "--keep", "d/"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_merge_raises_events_is_a_run_and_can_be_undone),
        CLI_TEST(test_patch_gives_the_branchs_tree),
        CLI_TEST(test_printed_commands_settle_conflicts_either_way),
        CLI_TEST(test_file_that_is_open_for_writing_is_in_the_way_only_in_the_parent),
        CLI_TEST(test_child_is_merged_into_its_branch_also_unmounted),
        CLI_TEST(test_base_outlasts_thinning_and_a_rewind),
        CLI_TEST(test_ignored_directory_is_named_and_keeps_its_branch),
        CLI_TEST(test_bad_arguments_are_refused),
    };
    return RUN_TESTS(tests);
}
