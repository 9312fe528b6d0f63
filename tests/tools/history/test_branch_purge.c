/* What `purge` and the rules of directories do to branches, as a mount shows them. */
#include "tests/tools/history/branch_scripts.h"

static void test_purge_drops_the_kernels_caches_of_every_tree_in_any_store(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "mkdir d; echo secret >d/f; echo kept >d/g; branch a; branch b;"
              "mv $B/b/d/g $B/b/g; cat d/f $B/?/d/f >/dev/null; exec 3<$B/b/d/f;"
              "varve purge d --dry-run 2>/dev/null | cut -f2 | grep /f;"
              "quiet varve purge d --yes;"
              "said \"mnt/.varve/branches/b/g' still is the same file\";"
              "status cat <&3; status stat d/f; status stat $B/a/d/f;"
              "status stat $B/b/d/f; ls -A . $B/a $B/b | grep -c '^d$' || true; cat $B/b/g;"
              "status varve fsck ."),
        "d/f\n.varve/branches/a/d/f\n.varve/branches/b/d/f\n1\n1\n1\n1\n0\nkept\n0\n");
}

static void test_root_of_a_branch_does_not_stand_for_everything(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "echo text >f; branch a; status varve purge $B/a --yes;"
                              "said 'branch delete';"
                              "status varve purge $B/a --yes --history-only; cat f $B/a/f"),
                        "1\n1\ntext\ntext\n");
}

static void test_purge_in_a_branch_takes_no_live_copy_from_outside_it(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "echo text >f; branch a; branch b; echo b >$B/b/g; echo a >$B/a/g;"
              "for how in --verbose --history-only; do"
              " status varve purge $B/a/f $how --yes; said 'main tree has its own copy.*mnt/f$';"
              " status varve purge $B/a/g $how --yes; said 'branch b has its own copy.*mnt/g$';"
              "done; cat f $B/b/g;"
              "echo secret >$B/a/h; branch child --from a;"
              "quiet varve purge $B/a/h --yes; said 'does not keep to branch';"
              "status stat $B/a/h; status stat $B/child/h"),
        "1\n1\n1\n1\ntext\nb\n1\n1\n");
}

static void test_history_only_finds_a_path_that_only_another_tree_has(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "branch a; echo 1 >$B/a/f; echo 2 >$B/a/f;"
                                       "varve purge f --history-only --dry-run 2>/dev/null;"
                                       "status varve purge g --history-only --dry-run"),
                        "M\t.varve/branches/a/f\n1\n");
}

static void test_policy_that_shortens_only_a_branchs_past_needs_yes(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "quiet varve retain . all:1d --yes; mkdir archive moved stays;"
                              "quiet varve retain . all:forever --path archive; branch a;"
                              "mv $B/a/moved $B/a/archive;"
                              "status varve retain . all:2d --path stays;"
                              "status varve retain . all:2d --path moved; said 'keeps less';"
                              "status varve retain . all:2d --path moved --yes"),
                        "0\n1\n0\n");
}

static void test_branch_can_remove_the_quota_of_a_directory_that_its_parent_deleted(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "mkdir q; quiet varve quota set q 1M; branch a;"
                                       "status varve quota remove $B/a/q; rmdir q;"
                                       "status varve quota remove $B/a/q;"
                                       "head -c 2M /dev/zero | tr '\\0' x >$B/a/q/f"),
                        "1\n0\n");
}

static void test_only_a_branch_of_the_present_has_what_is_ignored_in_any_store(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "quiet varve ignore add . cache; mkdir cache; echo 1 >cache/f;"
                              "quiet varve snapshot create . then; branch present;"
                              "echo 2 >cache/f; branch past --at then; rm cache/f;"
                              "quiet varve gc .; cat $B/present/cache/f; ls $B/past/cache;"
                              "rmdir $B/past/cache; status varve fsck ."),
                        "1\n0\n");
}

static void test_emptying_an_ignored_directory_is_no_change_to_merge(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT
              "quiet varve ignore add . cache; mkdir -p cache/sub; echo 1 >cache/sub/f;"
              "ln cache/sub/f linked; quiet varve snapshot create . then;"
              "branch idle --at then;"
              "branch busy --at then; echo 2 >$B/busy/new; quiet varve branch delete . idle;"
              "varve branch diff . busy; quiet varve ignore remove . cache;"
              "quiet varve branch merge . busy;"
              "cat cache/sub/f linked new"),
        "A\tnew\n1\n1\n2\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_purge_drops_the_kernels_caches_of_every_tree_in_any_store),
        CLI_TEST(test_root_of_a_branch_does_not_stand_for_everything),
        CLI_TEST(test_purge_in_a_branch_takes_no_live_copy_from_outside_it),
        CLI_TEST(test_history_only_finds_a_path_that_only_another_tree_has),
        CLI_TEST(test_policy_that_shortens_only_a_branchs_past_needs_yes),
        CLI_TEST(test_branch_can_remove_the_quota_of_a_directory_that_its_parent_deleted),
        CLI_TEST(test_only_a_branch_of_the_present_has_what_is_ignored_in_any_store),
        CLI_TEST(test_emptying_an_ignored_directory_is_no_change_to_merge),
    };
    return RUN_TESTS(tests);
}
