/* `varve branch create`, `list` and `delete`, on a real mount and without one. */
#include <stdlib.h>

#include "tests/support/small_disk.h"
#include "tests/tools/history/branch_scripts.h"

static void test_branch_has_every_write_that_has_returned_and_goes_its_own_way(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "exec 3>open; echo buffered >&3; echo old >f; branch a;"
                                       "echo later >&3; echo main >f; echo ours >>$B/a/f;"
                                       "cat $B/a/open $B/a/f f"),
                        "buffered\nold\nours\nmain\n");
}

static void test_parent_is_the_named_branch_or_else_the_targets(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT
                              "branch a; mkdir $B/a/d; echo a >$B/a/d/f;"
                              "quiet varve branch create $B/a/d b; echo b >$B/b/d/f;"
                              "branch c --from b; quiet varve branch create $B/b d --from a;"
                              "cat $B/{b,c,d}/d/f; varve branch list $B/d | cut -f1,2"),
                        "b\nb\na\na\t-\nb\ta\nc\tb\nd\ta\n");
}

static void test_branch_starts_from_a_time_or_a_snapshot(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "echo first >f; quiet varve snapshot create . one; echo second >f");
    mark("T");
    assert_string_equal(shell(IN_MOUNT "rm f; branch a --at one; branch b --at $T;"
                                       "branch c --from b --at one; cat $B/{a,b,c}/f"),
                        "first\nsecond\nfirst\n");
}

static void test_list_gives_the_parent_the_time_and_the_sizes(void **state) {
    cli_mount(*state);
    noise_write("mnt/shared", 1, VV_MIB);
    shell(IN_MOUNT "quiet varve snapshot create . s; branch a --at s");
    const json_t *branch = cli_json(VARVE("branch", "list", "mnt", "--json"));
    assert_string_equal(string_field(branch, "name"), "a");
    assert_true(json_is_null(json_object_get(branch, "parent")));
    assert_int_equal(number_field(branch, "changed_bytes"), 0);
    assert_true(number_field(branch, "own_bytes") < 4096);
    shell("[ $(varve branch list mnt | cut -f3) = $(varve snapshot list mnt | cut -f1) ]");

    noise_write("mnt/.varve/branches/a/own", 2, VV_MIB);
    shell(IN_MOUNT "cp shared $B/a/copy");
    branch = cli_json(VARVE("branch", "list", "mnt", "--json"));
    assert_in_range(number_field(branch, "changed_bytes"), 2 * VV_MIB, 2 * VV_MIB + 8192);
    assert_in_range(number_field(branch, "own_bytes"), VV_MIB, VV_MIB + 8192);
}

static void test_full_disk_refuses_a_branch_and_deleting_one_makes_room(void **state) {
    small_disk_mount(*state, DISK_TMPFS, 32);
    mount_rig_mount(*state, NULL);
    assert_string_equal(shell(IN_MOUNT "branch a; status cp /dev/urandom $B/a/flood;"
                                       "status varve branch create . b; said 'cannot make.*space';"
                                       "varve branch delete . a --yes; ls $B;"
                                       "head -c 8M /dev/urandom >new; branch b; cmp new $B/b/new"),
                        "1\n1\n");
}

static void test_create_says_why_it_cannot(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "branch a");
    static const char *const bad_names[] = {"a/b", ".a", "a b", ".."};
    for (size_t i = 0; i < VV_COUNT(bad_names); i++)
        assert_refused(*state, "bad branch name", VARVE("branch", "create", "mnt", bad_names[i]));
    char long_name[256] = "";
    memset(long_name, 'x', sizeof long_name - 1);
    assert_refused(*state, "at most 200 bytes", VARVE("branch", "create", "mnt", long_name));
    assert_refused(*state, "a branch 'a' already", VARVE("branch", "create", "mnt", "a"));
    assert_refused(*state, "no branch 'x'", VARVE("branch", "create", "mnt", "b", "--from", "x"));
    assert_refused(*state, "no branch 'x'",
                   VARVE("branch", "create", "mnt/.varve/branches/x", "b"));
    assert_refused(*state, "before the store was made",
                   VARVE("branch", "create", "mnt", "b", "--at", "1h-ago"));
    assert_refused(*state, "nor a snapshot", VARVE("branch", "create", "mnt", "b", "--at", "x"));

    const struct path thinned = mark("T");
    shell(IN_MOUNT "echo x >f; quiet varve retain . all:0 --yes; quiet varve gc .");
    assert_refused(*state, "has been thinned",
                   VARVE("branch", "create", "mnt", "b", "--at", thinned.text));
    assert_string_equal(shell("varve branch list mnt | cut -f1"), "a\n");
}

static void test_read_only_mount_neither_makes_nor_deletes_a_branch(void **state) {
    shell("varve init store 2>/dev/null; varve branch create store a 2>/dev/null");
    mount_rig_mount(*state, "ro");
    assert_refused(*state, "read-only mount", VARVE("branch", "create", "mnt", "b"));
    assert_refused(*state, "read-only mount", VARVE("branch", "delete", "mnt", "a"));
    assert_string_equal(shell("varve branch list mnt | cut -f1"), "a\n");
}

static void test_commands_work_mounted_or_not_in_any_store(void **state) {
    struct mount_rig *const rig = *state;
    assert_sys(setenv("S", rig->store.text, 1));
    mount_rig_mount(rig, NULL);
    assert_string_equal(shell(IN_MOUNT "echo old >f; quiet varve snapshot create . start; branch a;"
                                       "(cd $B/a; quiet varve run -- sh -c 'echo a >f; touch g');"
                                       "quiet varve undo $B/a/g; branch gone --at start;"
                                       "varve branch delete . gone; ls $B $B/a | grep -v :"),
                        "a\n\nf\n");
    mount_rig_unmount(rig);
    assert_string_equal(shell("B=$S/.varve/branches; exec 2>err; trap 'cat err' ERR;"
                              "varve branch create $S b; varve branch create $B/a c;"
                              "varve branch delete $S b; varve branch list $S | cut -f1,2;"
                              "varve runs $B/a | cut -f1; varve restore $B/c/f --at now --to copy;"
                              "cat copy; varve restore $B/a/f --at start >/dev/null;"
                              "for tree in $B/{a,c} $S; do varve diff $tree start; done"),
                        "a\t-\nc\ta\n1\n2\na\nM\tf\n");
}

static void test_delete_needs_yes_for_changes_and_for_use(void **state) {
    cli_mount(*state);
    assert_string_equal(
        shell(IN_MOUNT "echo x >f; branch changed; branch read; branch clean; echo y >$B/changed/f;"
                       "exec 3<$B/read/f; cat $B/clean/f;"
                       "status varve branch delete . changed; said 'not merged.*--yes';"
                       "status varve branch delete . read; said 'open.*--yes';"
                       "varve branch delete . clean; varve branch delete . changed --yes;"
                       "varve branch delete . read --yes; ls $B; cat f;"
                       "status varve branch delete . read; said 'no branch';"
                       "branch changed; cat $B/changed/f"),
        "x\n1\n1\nx\n1\nx\n");
}

static void test_delete_is_refused_with_children_and_in_a_run(void **state) {
    cli_mount(*state);
    assert_string_equal(shell(IN_MOUNT "branch a; branch b --from a;"
                                       "status varve branch delete . a --yes; said \"'b' is a\";"
                                       "status varve run -- varve branch delete . b --yes;"
                                       "said 'cannot delete a branch'; ls $B"),
                        "1\n1\na\nb\n");
}

static void test_directory_with_an_old_mark_is_copied_and_stays_apart(void **state) {
    init_with_old_mark("cache");
    cli_mount(*state);
    shell("mkdir mnt/cache/d; echo main >mnt/cache/d/f");
    mark("T");
    assert_string_equal(
        shell(IN_MOUNT "branch a; branch past --at $T; echo a >>$B/a/cache/d/f; branch b --from a;"
                       "rm -r $B/a/cache/d; echo past >$B/past/cache/g; touch cache/h;"
                       "grep -r . cache $B/*/cache | sed \"s|$B/||\"; ls $B/*/cache | wc -l;"
                       "for n in b a past; do varve branch delete . $n --yes; done;"
                       "varve inspect regions . | grep -c scratch"),
        "cache/d/f:main\nb/cache/d/f:main\nb/cache/d/f:a\npast/cache/g:past\n7\n1\n");
}

static void test_unadopt_leaves_branches_behind_only_with_yes(void **state) {
    cli_mount(*state);
    shell(IN_MOUNT "echo main >f; branch a; echo ours >$B/a/f");
    assert_refused(*state, "such as 'a'", VARVE("unadopt", "mnt"));
    assert_contains(cli_ok(VARVE("unadopt", "mnt", "--yes"))->err, "branches and tables remain");
    cli_ok(VARVE("restore", "store/.varve/branches/a/f", "--at", "now", "--to", "ours"));
    assert_text("mnt/f", "main\n");
    assert_text("ours", "ours\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_branch_has_every_write_that_has_returned_and_goes_its_own_way),
        CLI_TEST(test_parent_is_the_named_branch_or_else_the_targets),
        CLI_TEST(test_branch_starts_from_a_time_or_a_snapshot),
        CLI_TEST(test_list_gives_the_parent_the_time_and_the_sizes),
        CLI_TEST(test_full_disk_refuses_a_branch_and_deleting_one_makes_room),
        CLI_TEST(test_unadopt_leaves_branches_behind_only_with_yes),
        CLI_TEST(test_create_says_why_it_cannot),
        CLI_TEST(test_read_only_mount_neither_makes_nor_deletes_a_branch),
        CLI_TEST(test_commands_work_mounted_or_not_in_any_store),
        CLI_TEST(test_delete_needs_yes_for_changes_and_for_use),
        CLI_TEST(test_delete_is_refused_with_children_and_in_a_run),
        CLI_TEST(test_directory_with_an_old_mark_is_copied_and_stays_apart),
    };
    return RUN_TESTS(tests);
}
