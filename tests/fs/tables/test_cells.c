/* Cells as files, to the programs that people use. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/fs/tables/tables_rig.h"
#include "tests/support/small_disk.h"

#define CELL ".tables/t/r/f/q"

static void enter_with_cell(struct mount_rig *rig) {
    enter_with_table(rig, NULL);
    assert_prints("mkdir -p .tables/t/r/f; printf old > " CELL, "");
}

static void test_shell_puts_gets_and_deletes(void **state) {
    enter_with_cell(*state);
    assert_prints(
        "ls -A; cd .tables/t; echo one > r/f/q; echo two >> r/f/q; echo 3 >> r/f/new\n"
        "cat r/f/q; stat -c %s r/f/q; grep -r two .; touch r/f/empty; find . -size 0 -type f",
        "one\ntwo\n8\n./r/f/q:two\n./r/f/empty\n");
    mounted_remount(*state, NULL);
    assert_prints("cd .tables/t; cat r/f/*; rm r/f/q; ls r/f; rm -r r; ls; test ! -e r",
                  "3\none\ntwo\nempty\nnew\n");
}

static void test_redirection_makes_a_row_that_nothing_else_finds(void **state) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    enter_with_table(*state, NULL);
    assert_prints("cd .tables/t; test ! -e r; echo x > r/f/q; test ! -e r/many; echo y > r/many/q\n"
                  "cat r/*/q",
                  "x\ny\n");
    assert_refuses("echo x > .tables/t/s/undeclared/q", "No such file");
    assert_refuses("ls .tables/t/s", "No such file");
}

static void test_redirection_is_one_put(void **state) {
    enter_with_cell(*state);
    assert_prints("cd .tables/t/r/f; bash -c 'echo a > new'; bash -c 'echo b > new'\n"
                  "sh -c 'echo c > new'; sh -c '/bin/echo d > new'; /bin/echo e > new\n"
                  "echo f >> new; cd - > /dev/null; ls .versions/.tables/t/r/f/new | wc -l",
                  "6\n");
}

static void test_emptying_is_put_before_close_returns(void **state) {
    enter_with_cell(*state);
    const int fd = assert_sys(open(CELL, O_WRONLY | O_TRUNC | O_CLOEXEC));
    assert_prints("cat " CELL, "old");
    assert_sys(close(fd));
    mount_rig_kill(*state);
    assert_sys(chdir("/"));
    mounted_enter(*state, NULL);
    assert_text(CELL, "");
}

static void test_child_does_not_put_what_its_parent_has_half_written(void **state) {
    enter_with_cell(*state);
    const int fd = assert_sys(open(CELL, O_WRONLY | O_TRUNC));
    assert_sys(write(fd, "ha", 2));
    assert_prints("/bin/true; cat " CELL, "old");
    assert_sys(write(fd, "lf", 2));
    assert_sys(close(fd));
    assert_string_equal(contents_joined(".versions/" CELL).text, "old half");
}

static void test_part_of_a_value_can_be_changed(void **state) {
    enter_with_cell(*state);
    assert_prints("printf D | dd of=" CELL " bs=1 seek=2 conv=notrunc status=none; cat " CELL "\n"
                  "truncate -s 2 " CELL "; touch " CELL "; cat " CELL,
                  "olDol");
    assert_sys(close(assert_sys(open(CELL, O_WRONLY))));
    assert_sys(truncate(CELL, 3));
    assert_file_holds(CELL, slice_of("ol", 3));
    const int fd = assert_sys(open(CELL, O_RDWR | O_APPEND));
    char text[8] = "";
    assert_sys(write(fd, "!", 1));
    assert_int_equal(pread(fd, text, sizeof text, 0), 4);
    assert_memory_equal(text, "ol\0!", 4);
    assert_sys(close(fd));
}

static void test_concurrent_appends_all_arrive(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("mkdir -p .tables/t/r/f\n"
                  "for p in 1 2 3 4; do for i in {1..50}; do echo $p.$i >> " CELL "; done & done\n"
                  "wait; sort -u " CELL " | wc -l",
                  "200\n");
}

static void test_trees_are_copied_in_and_out(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("mkdir -p in/{a,b}/{f,many}; for d in in/*/*; do echo $d > $d/q; done\n"
                  "seq 100000 > in/a/f/big; : > in/b/f/%; cp -a in/* .tables/t\n"
                  "cp -r .tables/t out; diff -r in out; cp -r .tables/t ../far; diff -r in ../far\n"
                  "cd .tables/t; cp -r a c; diff -r a c; mv c d; diff -r a d; ls; rm -r *; ls",
                  "a\nb\nd\n");
}

static void test_large_value_reads_back_in_pieces_of_any_size(void **state) {
    enter_with_cell(*state);
    assert_prints("seq 700000 > ../big; cp ../big " CELL "; cmp ../big " CELL "\n"
                  "dd if=" CELL " bs=99991 status=none | cmp - ../big; tail -n 1 " CELL "\n"
                  "echo end > " CELL "2; mv " CELL
                  " .tables/t/r/f/.moved; cmp ../big .tables/t/r/f/%2Emoved",
                  "700000\n");
}

static void test_editing_and_moving_keep_versions(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("mkdir -p .tables/t/r/many; cd .tables/t/r/many; echo a > q; sleep 0.01\n"
                  "sed -i s/a/b/ q; ls; mv q moved; ls; cat moved\n"
                  "cat ../../../../.versions/.tables/t/r/many/moved/* | sort",
                  "q\nmoved\nb\na\nb\n");
    assert_refuses("mv .tables/t/r .tables/t/s", "Operation not permitted");
    assert_prints("mv .tables/t/r/many/moved out; mv out .tables/t/r/many/in; cat .tables/t/r/*/*",
                  "b\n");
}

#define MANY_CELL ".tables/t/r/many/q"

static void assert_versions(const struct mount_rig *rig, const char *wanted) {
    struct varve *const db = open_store(rig);
    const struct varve_column column = {TEXT("r"), MANY, TEXT("q")};
    const struct varve_query query = {.columns = &column, .column_count = 1, .versions = 9};
    struct varve_scan *scan = NULL;
    assert_ok(varve_scan_open(find_table(db, "t"), &query, &scan, &test_error));
    struct path got = {""};
    for (struct varve_cell cell; varve_scan_next(scan, &cell, &test_error) > 0;)
        got = path_format("%s%.*s;", got.text, (int)cell.value.len, (const char *)cell.value.ptr);
    varve_scan_close(scan);
    close_store(db);
    assert_string_equal(got.text, wanted);
}

static void enter_with_versions(struct mount_rig *rig) {
    enter_with_table(rig, NULL);
    assert_prints("mkdir -p .tables/t/r/{f,many}\n"
                  "for v in first second; do printf $v > " MANY_CELL "; sleep 0.01; done",
                  "");
}

static void test_editor_that_moves_the_old_file_aside_keeps_the_versions(void **state) {
    enter_with_versions(*state);
    assert_sys(rename(MANY_CELL, MANY_CELL "~"));
    const int fd = assert_sys(open(MANY_CELL, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    assert_sys(write(fd, "new", 3));
    assert_sys(close(fd));
    assert_sys(unlink(MANY_CELL "~"));
    assert_versions(*state, "new;second;first;");
    assert_prints("sleep 0.01; sed -i.bak s/new/next/ " MANY_CELL "; cat " MANY_CELL ".bak", "new");
    assert_versions(*state, "next;new;second;first;");
    assert_prints("mv " MANY_CELL " " MANY_CELL ".old; printf anew > " MANY_CELL, "");
    assert_versions(*state, "anew;");
}

static void test_move_that_would_drop_versions_is_refused(void **state) {
    enter_with_versions(*state);
    assert_errno(rename(MANY_CELL, CELL), EPERM);
    assert_errno(access(CELL, F_OK), ENOENT);
    assert_versions(*state, "second;first;");
}

static void test_key_with_a_percent_sign_does_not_start_another(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("cd .tables/t; mkdir -p %2523tag/f; echo 7 > %2523tag/f/a%2520b", "");
    assert_refuses("mkdir -p .tables/t/%23tag/f", "Invalid argument");
    assert_refuses("echo 8 > .tables/t/%23tag/f/q", "No such file");
    assert_refuses("echo 8 > .tables/t/%2523tag/f/a%20b", "Invalid argument");
    assert_prints("cd .tables/t; ls; mkdir -p '#tag/f'; echo 1 > '#tag/f/q'; cat %23tag/f/q",
                  "%2523tag\n1\n");
}

static void test_open_files_heed_removal_and_moving(void **state) {
    enter_with_cell(*state);
    const int reader = assert_sys(open(CELL, O_RDONLY));
    int writer = assert_sys(open(CELL, O_WRONLY));
    assert_sys(write(writer, "new", 3));
    assert_errno(rename(CELL, CELL "2"), EBUSY);
    assert_sys(unlink(CELL));
    assert_sys(close(writer));
    assert_errno(access(CELL, F_OK), ENOENT);
    char text[4] = "";
    assert_sys(fstat(reader, &(struct stat){0}));
    assert_int_equal(read(reader, text, sizeof text), 3);
    assert_string_equal(text, "old");
    assert_sys(close(reader));

    put_text(CELL, "again");
    writer = assert_sys(open(CELL, O_WRONLY));
    assert_sys(rename(CELL, CELL "2"));
    assert_errno(write(writer, "lost", 4), ESTALE);
    assert_errno(close(writer), ESTALE);
    assert_string_equal(contents_joined(".tables/t/r/f").text, "again");
}

static void test_value_over_the_limit_leaves_the_old_one(void **state) {
    enter_with_cell(*state);
    assert_refuses("head -c 16777217 /dev/zero > " CELL, "File too large");
    assert_refuses("truncate -s 1T " CELL, "File too large");
    assert_refuses("head -c 16777214 /dev/zero >> " CELL, "File too large");
    assert_text(CELL, "old");
    assert_prints("head -c 16777216 /dev/zero > " CELL "; wc -c < " CELL, "16777216\n");
}

static void test_writers_share_a_bounded_memory(void **state) {
    enter_with_cell(*state);
    int fds[5];
    for (size_t i = 0; i < VV_COUNT(fds); i++) fds[i] = assert_sys(open(CELL, O_WRONLY));
    for (size_t i = 1; i < VV_COUNT(fds); i++) assert_sys(ftruncate(fds[i], VARVE_MAX_VALUE));
    assert_errno(write(fds[0], "x", 1), ENOMEM);
    assert_errno(close(fds[0]), ENOMEM);
    assert_text(CELL, "old");
    for (size_t i = 1; i < VV_COUNT(fds); i++) {
        assert_sys(ftruncate(fds[i], 1));
        assert_sys(close(fds[i]));
    }
    put_text(CELL, "room");
}

static void test_full_disk_is_reported_and_leaves_the_old_value(void **state) {
    const struct path disk = small_disk_mount(*state, DISK_TMPFS, 16);
    enter_with_cell(*state);
    const int fd = assert_sys(open(CELL, O_WRONLY | O_TRUNC | O_CLOEXEC));
    assert_sys(write(fd, "new", 3));
    /* By another program, since what the store fills it may free again. Only a write finds out. */
    assert_refuses(path_format("cat /dev/zero > %s/filler", disk.text).text, "No space");
    assert_refuses("for i in {1..99}; do head -c 9000 /dev/urandom > " CELL "$i; done", "No space");
    assert_errno(close(fd), ENOSPC);
    assert_refuses("echo new > " CELL, "No space");
    assert_refuses("truncate -s 0 " CELL, "No space");
    assert_text(CELL, "old");
    assert_sys(unlink(CELL));
}

static void test_what_no_table_can_hold_is_refused(void **state) {
    enter_with_cell(*state);
    assert_errno(mkdir(".tables/new", 0777), EPERM);
    assert_errno(rmdir(".tables/t"), EPERM);
    assert_errno(mkdir(".tables/t/r/undeclared", 0777), EPERM);
    assert_errno(mkdir(".tables/t/r/f/deeper", 0777), EPERM);
    assert_errno(mkdir(".tables/t/%", 0777), EINVAL);
    assert_errno(rmdir(".tables/t/r"), ENOTEMPTY);
    assert_errno(creat(".tables/t/r/f/100%", 0666), EINVAL);
    assert_errno(mkdir(".tables/t/.hidden", 0777), EINVAL);
    assert_errno(creat(".tables/t/r/file", 0666), EPERM);
    assert_errno(open(CELL, O_WRONLY | O_CREAT | O_EXCL, 0666), EEXIST);
    assert_errno(symlink("q", CELL "2"), EPERM);
    assert_errno(link(CELL, "outside"), EXDEV);
    assert_prints("find .tables/t -type f", CELL "\n");
}

static void test_filesystem_table_is_visible_but_unchangeable(void **state) {
    enter_with_table(*state, NULL);
    assert_prints("ls .tables; seq 5000 > file; cmp file .tables/varve.fs/*/data/*",
                  "t\nvarve.fs\n");
    assert_refuses("rm -rf .tables/varve.fs/*", geteuid() ? "denied" : "Read-only");
    assert_refuses("echo x > .tables/varve.fs/*/data/*", geteuid() ? "denied" : "Read-only");
    assert_refuses("mv .tables/varve.fs/*/data/* .tables/t", geteuid() ? "denied" : "Read-only");
    assert_prints("seq 5000 | cmp - .tables/varve.fs/*/data/*", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_shell_puts_gets_and_deletes),
        MOUNTED_TEST(test_redirection_makes_a_row_that_nothing_else_finds),
        MOUNTED_TEST(test_redirection_is_one_put),
        MOUNTED_TEST(test_emptying_is_put_before_close_returns),
        MOUNTED_TEST(test_child_does_not_put_what_its_parent_has_half_written),
        MOUNTED_TEST(test_part_of_a_value_can_be_changed),
        MOUNTED_TEST(test_concurrent_appends_all_arrive),
        MOUNTED_TEST(test_trees_are_copied_in_and_out),
        MOUNTED_TEST(test_large_value_reads_back_in_pieces_of_any_size),
        MOUNTED_TEST(test_editing_and_moving_keep_versions),
        MOUNTED_TEST(test_editor_that_moves_the_old_file_aside_keeps_the_versions),
        MOUNTED_TEST(test_move_that_would_drop_versions_is_refused),
        MOUNTED_TEST(test_key_with_a_percent_sign_does_not_start_another),
        MOUNTED_TEST(test_open_files_heed_removal_and_moving),
        MOUNTED_TEST(test_value_over_the_limit_leaves_the_old_one),
        MOUNTED_TEST(test_writers_share_a_bounded_memory),
        MOUNTED_TEST(test_full_disk_is_reported_and_leaves_the_old_value),
        MOUNTED_TEST(test_what_no_table_can_hold_is_refused),
        MOUNTED_TEST(test_filesystem_table_is_visible_but_unchangeable),
    };
    return RUN_TESTS(tests);
}
