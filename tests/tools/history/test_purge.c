/* The mounts here do not compress, so that grep can search the store's files. */
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

/* As content of each size, an attribute, a symlink's target and a name, in two generations. */
static void leak(void) {
    shell("cd mnt; echo innocent >other; mkdir d; echo SECRET-small >d/key; "
          "seq -f 'SECRET-large %g' 20000 >d/dump; setfattr -n user.k -v SECRET-xattr d/key; "
          "ln -s SECRET-target d/link; : >d/SECRET-name; mkdir .snapshots/s; varve gc .; "
          "echo SECRET-page | dd of=d/dump bs=1 seek=70000 conv=notrunc status=none; "
          "rm d/SECRET-name; echo SECRET-second >d/key; sync .");
    shell("for kind in small large xattr target name page second; do "
          "grep -rqa SECRET-$kind store; done");
}

static void assert_no_trace(void) {
    assert_string_equal(shell("grep -rla SECRET store || test $? = 1"), "");
}

static void assert_only_the_innocent_is_left(void) {
    assert_string_equal(shell("cd mnt; for view in . .snapshots/s .versions; do ls $view; "
                              "test ! -e $view/d/key; done; cat .snapshots/s/other"),
                        "other\nother\nother\ninnocent\n");
}

static void test_purge_leaves_no_trace_in_the_store_or_the_kernels_caches(void **state) {
    mount_rig_mount(*state, "compress=0");
    leak();
    shell("cd mnt; cat d/key .snapshots/s/d/key .versions/d/key/*; ls . .snapshots/s .versions");
    assert_refused(*state, "--yes", VARVE("purge", "mnt/d"));
    assert_contains(cli_ok(VARVE("purge", "mnt/d", "--yes"))->err, "erased 5 files");
    assert_no_trace();
    assert_only_the_innocent_is_left();
    assert_one_line(CLI_FAILED, "/mnt/d'; check the path", VARVE("log", "mnt/d"));
    mount_rig_unmount(*state);
    assert_no_trace();
}

static void test_purge_of_a_deleted_tree_works_on_an_unmounted_store(void **state) {
    mount_rig_mount(*state, "compress=0");
    leak();
    shell("rm -r mnt/d");
    mount_rig_kill(*state);
    assert_contains(cli_ok(VARVE("purge", "store/d", "--dry-run"))->out, "D\td/key\n");
    cli_ok(VARVE("purge", "store/d", "--yes"));
    assert_no_trace();
    cli_mount(*state);
    assert_only_the_innocent_is_left();
}

static void test_purge_names_other_paths_with_the_same_content(void **state) {
    cli_mount(*state);
    noise_write("mnt/key", 1, VV_MIB);
    noise_write("mnt/copy", 1, VV_MIB);
    noise_write("mnt/deleted", 1, VV_MIB);
    assert_sys(unlink("mnt/deleted"));
    const char *const said = cli_ok(VARVE("purge", "mnt/key", "--yes"))->err;
    assert_contains(said, "/copy' still holds");
    assert_contains(said, "/deleted', as of ");
    noise_write("wanted", 1, VV_MIB);
    assert_command_ok(ARGV("cmp", "wanted", "mnt/copy"));
}

static void test_purge_of_a_mistyped_path_is_no_success(void **state) {
    cli_mount(*state);
    assert_one_line(CLI_FAILED, "/typo'", VARVE("purge", "mnt/typo", "--yes"));
}

static void test_purge_below_an_earlier_name_of_a_directory_says_where_to_go(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir old; echo SECRET >old/key; mv old new");
    for (int i = 0; i < 2; i++) {
        if (i == 1) mount_rig_unmount(*state);
        assert_sys(setenv("TOP", i == 0 ? "mnt" : "store", 1));
        const char *const said = shell("! varve purge $TOP/old/key --yes 2>&1");
        assert_contains(said, "/new/key' still is the same file");
        assert_contains(said, "/old/key', since what it held went");
    }
}

static void test_history_stays_readable_after_a_backup_is_purged(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo v1 >f; mv f f~; echo v2 >f; varve purge f~ --yes; varve log .; varve du .");
    assert_string_equal(shell("cat mnt/.versions/f/*"), "v2\n");
}

static void test_dry_run_lists_paths_and_erases_nothing(void **state) {
    cli_mount(*state);
    shell("cd mnt; echo 1 >cfg; mv cfg old; echo 2 >cfg; mv cfg cfg2");
    assert_string_equal(cli_ok(VARVE("purge", "mnt/cfg2", "--dry-run", "--yes"))->out,
                        "D\tcfg2\nD\tcfg\n");
    const char *const said = cli_ok(VARVE("purge", "mnt/cfg2", "--yes"))->err;
    assert_contains(said, "/cfg', whose other versions stay");
    assert_contains(said, "/mnt/cfg2");
}

static void test_paths_that_may_have_meant_something_else_are_refused(void **state) {
    cli_mount(*state);
    shell(
        "mkdir mnt/real; echo x >mnt/real/f; ln -s real mnt/lnk; ln -s mnt/lnk far; ln -s mnt way");
    const char *const paths[] = {"mnt/lnk/", "mnt/lnk/f", "far/f", "mnt/real/typo/.."};
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        const char *const cause = strstr(paths[i], "..") ? "'..' after" : "lnk is a symlink";
        assert_one_line(CLI_FAILED, cause, VARVE("purge", paths[i], "--yes"));
        assert_one_line(CLI_FAILED, cause,
                        VARVE("restore", paths[i], "--at", "now", "--to", "mnt/new"));
    }
    cli_ok(VARVE("purge", "way/real/../lnk", "--yes"));
    assert_string_equal(shell("ls mnt; cat mnt/real/f"), "real\nx\n");
}

static void test_purge_of_a_deleted_file_without_history_scrubs_it(void **state) {
    init_with_old_mark("build");
    mount_rig_mount(*state, "compress=0");
    shell("cd mnt; echo SECRET >build/a; "
          "seq -f 'SECRET %g' 20000 >build/b; sync build/a; rm build/?; grep -rqa SECRET ../store");
    assert_contains(cli_ok(VARVE("purge", "mnt/build/a", "--yes"))->err, "is now erased");
    assert_no_trace();

    shell("cd mnt; varve ignore add . target; mkdir target; echo SECRET >target/a; rm target/a;"
          "varve gc .");
    assert_contains(cli_ok(VARVE("purge", "mnt/target/a", "--yes"))->err, "is now erased");
    assert_no_trace();
}

static void test_purge_erases_what_was_deleted_before_the_directory_was_renamed(void **state) {
    mount_rig_mount(*state, "compress=0");
    leak();
    shell("cd mnt; rm d/*; mv d e; varve purge e --yes");
    assert_no_trace();
    assert_only_the_innocent_is_left();
}

static void test_purge_sums_up_many_holders_by_directory(void **state) {
    cli_mount(*state);
    shell("cd mnt; mkdir -p d/{a,b} far/away; for n in {1..150}; do echo $n >d/a/$n; "
          "echo x$n >d/b/$n; done; cp -r d copy; cp d/a/1 far/away/one");
    const char *said = cli_ok(VARVE("purge", "mnt/d", "--yes"))->err;
    assert_contains(said, "/copy/a' still have some of the same content");
    assert_contains(said, "150 paths in '/");
    assert_contains(said, "/far/away/one' still holds");
    assert_null(strstr(said, "'copy/a/"));
    shell("cd mnt; for n in {1..20}; do echo same >top$n; done");
    assert_string_equal(
        shell("varve purge mnt/top1 --dry-run --verbose 2>&1 | grep -c 'still holds'"), "19\n");
    said = cli_ok(VARVE("purge", "mnt/top1", "--yes"))->err;
    assert_contains(said, "other paths that still have some of the same content: 11");
}

static void test_purge_names_what_it_cannot_reach(void **state) {
    init_with_old_mark("build");
    cli_mount(*state);
    shell("cd mnt; echo a >key; "
          "echo b >build/token; exec 3<>key 4<build/token; rm build/token; "
          ": >../store/aside.01234567.0123456789abcdef.pack; varve purge key --yes 2>../said");
    const char *const said = shell("cat said");
    assert_contains(said, "because they are open, and may be from this path: 1;");
    assert_contains(said, "open for reading and writing: 1;");
    assert_contains(said, "that a repair set aside: 1;");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_purge_leaves_no_trace_in_the_store_or_the_kernels_caches),
        CLI_TEST(test_purge_of_a_deleted_tree_works_on_an_unmounted_store),
        CLI_TEST(test_purge_names_other_paths_with_the_same_content),
        CLI_TEST(test_purge_of_a_mistyped_path_is_no_success),
        CLI_TEST(test_purge_below_an_earlier_name_of_a_directory_says_where_to_go),
        CLI_TEST(test_history_stays_readable_after_a_backup_is_purged),
        CLI_TEST(test_dry_run_lists_paths_and_erases_nothing),
        CLI_TEST(test_paths_that_may_have_meant_something_else_are_refused),
        CLI_TEST(test_purge_of_a_deleted_file_without_history_scrubs_it),
        CLI_TEST(test_purge_erases_what_was_deleted_before_the_directory_was_renamed),
        CLI_TEST(test_purge_sums_up_many_holders_by_directory),
        CLI_TEST(test_purge_names_what_it_cannot_reach),
    };
    return RUN_TESTS(tests);
}
