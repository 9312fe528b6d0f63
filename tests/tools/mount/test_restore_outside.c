/* Restoring to a place outside the store. It is here for the tree of adopt's tests. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tools/mount/adopt_rig.h"

#define RESTORE(path, ...) VARVE("restore", path, "--at", "then", "--to", __VA_ARGS__)
#define RESTORE_UNDER_STRACE(fault)                                                                \
    ARGV("strace", "-D", "-o", "trace", "-E", "LSAN_OPTIONS=detect_leaks=0", "-e", fault,          \
         varve_command, "restore", "work", "--at", "then", "--to", "out")

/* The snapshot "then" is as remembered, and the present is not. */
static void make_history(void) {
    enter_own_machine();
    make_folder();
    shell("varve adopt work; varve snapshot create work then; rm -r work/docs; echo >work/newer");
}

static void assert_nothing_staged(void) {
    assert_string_equal(cli_ok(ARGV("find", ".", "-maxdepth", "2", "-name", ".varve-*"))->out, "");
}

static void test_tree_comes_out_whole_from_a_mount_a_store_and_a_replica(void **state) {
    (void)state;
    make_history();
    shell("mkdir -p parent/empty; chmod g+s parent; setfacl -m d:u:99:rwx parent");
    assert_string_equal(cli_ok(RESTORE("work", "parent/empty"))->out, "");
    assert_as_remembered("parent/empty");
    shell("varve copy work replica; varve unmount work; mount --bind -o ro replica replica");
    cli_ok(RESTORE(STORE, "from-store"));
    assert_as_remembered("from-store");
    shell("varve mount other mnt");
    cli_ok(RESTORE("replica", "mnt/from-replica"));
    assert_as_remembered("mnt/from-replica");
    assert_nothing_staged();
}

static void test_single_files_exclusions_and_dry_runs(void **state) {
    const struct mount_rig *const rig = *state;
    make_history();
    cli_ok(RESTORE("work/docs/small", "file"));
    cli_ok(RESTORE("work/link", "link"));
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%N %u %Y", "file", "link"))->out,
                        "'file' 1234 -315521755\n'link' -> 'docs/small' 1234 978404645\n");
    cli_ok(RESTORE("work/docs/small", "touched", "--touch"));
    shell("test touched -nt file");

    const struct path out = path_join(rig->folder.text, "out");
    assert_string_equal(cli_ok(RESTORE("work/docs", "out", "--exclude", "[.er]*", "--exclude",
                                       "work/docs/text", "--dry-run"))
                            ->out,
                        path_format("A\t%s/\nA\t%s/small\n", out.text, out.text).text);
    assert_errno(access("out", F_OK), ENOENT);
    cli_ok(RESTORE("work/docs", "out", "--exclude", "[.er]*"));
    assert_string_equal(cli_ok(ARGV("ls", "-A", "out"))->out, "small\ntext\n");
    assert_one_line(CLI_FAILED, "--partial is only", RESTORE("work/docs", "work/d", "--partial"));
    shell(
        "! varve restore work --at then --to o --exclude typo 2>message; grep -q nothing message");
    shell("! varve restore work/newer --at then --to o 2>message; grep -q 'not exist' message");
}

static void test_now_has_the_writes_to_a_file_that_is_still_open(void **state) {
    cli_mount(*state);
    const int fd = assert_sys(open("mnt/file", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    const pid_t child = assert_sys(fork()); /* So that no fork of ours closes, and commits, it. */
    if (child == 0) {
        if (write(fd, "buffered", 8) == 8 && fcntl(fd, F_SETFD, 0) == 0)
            execl(varve_command, "varve", "restore", "mnt/file", "--at", "now", "--to", "out",
                  NULL);
        _exit(1);
    }
    assert_int_equal(command_wait(child), 0);
    assert_sys(close(fd));
    assert_text("out", "buffered");
}

static void assert_restore_fails(const char *words, const char *const argv[]) {
    struct command_result result = {0};
    assert_int_equal(command_run(&result, argv), CLI_FAILED);
    assert_contains(result.err, words);
    command_result_free(&result);
    assert_nothing_staged();
}

static void test_nothing_at_the_destination_is_replaced(void **state) {
    (void)state;
    make_history();
    shell("mkdir full empty disk; echo mine | tee file >full/file; ln -s nowhere dangling;"
          "mount -t tmpfs tmpfs disk");
    assert_restore_fails("replaces nothing", RESTORE("work", "full", "--force"));
    assert_restore_fails("replaces nothing", RESTORE("work", "file"));
    assert_restore_fails("replaces nothing", RESTORE("work/hard", "file", "--dry-run"));
    assert_restore_fails("replaces nothing", RESTORE("work/hard", "dangling"));
    assert_restore_fails("give the new file's name", RESTORE("work/hard", "empty"));
    assert_restore_fails("is a mount point", RESTORE("work", "disk"));
    assert_restore_fails("cannot write to", RESTORE("work", "missing/out"));
    assert_restore_fails("working directory",
                         ARGV("sh", "-c", "cd empty; varve restore ../work --at then --to ."));
    assert_text("file", "mine\n");
    assert_text("full/file", "mine\n");

    const pid_t child = command_start(RESTORE_UNDER_STRACE("inject=syncfs:signal=STOP:when=1"),
                                      STDERR_FILENO, STDERR_FILENO);
    assert_sys(waitpid(child, &(int){0}, WUNTRACED));
    shell("! varve restore work --at then --to out 2>message; grep -q 'another command' message;"
          "mkdir out; echo meanwhile >out/hard");
    assert_sys(kill(child, SIGCONT));
    assert_int_equal(command_wait(child), CLI_FAILED);
    assert_text("out/hard", "meanwhile\n");
    assert_nothing_staged();
}

static void test_interruption_leaves_nothing_under_the_name(void **state) {
    (void)state;
    make_history();
    assert_restore_fails("interrupted", RESTORE_UNDER_STRACE("inject=pwrite64:signal=TERM:when=9"));
    assert_restore_fails("No space", RESTORE_UNDER_STRACE("inject=pwrite64:error=ENOSPC:when=9"));
    assert_restore_fails("sync", RESTORE_UNDER_STRACE("inject=syncfs:error=EIO"));
    struct command_result result = {0};
    assert_int_equal(command_run(&result, RESTORE_UNDER_STRACE("inject=syncfs:signal=KILL")),
                     COMMAND_SIGNALLED + SIGKILL);
    command_result_free(&result);
    assert_errno(access("out", F_OK), ENOENT);
    cli_ok(RESTORE("work", "out"));
    assert_as_remembered("out");
    assert_nothing_staged();
}

static void test_deep_tree_is_copied_and_cleaned_up_with_few_descriptors(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir work; varve mount store work; cd work;"
          "mkdir -p $(printf 'directory/%.0s' $(seq 700)); mkdir .snapshots/then");
    assert_restore_fails("No space", RESTORE_UNDER_STRACE("inject=mkdirat:error=ENOSPC:when=650"));
    shell("ulimit -n 40; varve restore work --at then --to out");
    shell("test $(find out -printf . | wc -c) = 701; rm -r out");
}

static void test_partial_restore_skips_what_is_damaged(void **state) {
    (void)state;
    make_history();
    shell("varve unmount work; pack=$(ls -S " STORE "/*.pack | head -1);"
          "echo damage | dd of=$pack bs=1k seek=700 conv=notrunc status=none");
    assert_restore_fails("add --partial", RESTORE(STORE, "out"));
    assert_errno(access("out", F_OK), ENOENT);
    assert_restore_fails("out/docs/random: in the store", RESTORE(STORE, "out", "--partial"));
    shell("test ! -e out/docs/random; rm " ASIDE "/docs/random; diff -r out/docs " ASIDE "/docs");
}

static void test_copy_has_no_more_rights_than_its_maker_or_its_store(void **state) {
    (void)state;
    make_history();
    shell("varve unmount work; chown -R " NOBODY " " STORE);
    assert_restore_fails("make a device",
                         VARVE_AS_NOBODY("restore", STORE, "--at", "then", "--to", "out"));
    assert_restore_fails("more lack their owner", VARVE_AS_NOBODY("restore", STORE, "--at", "then",
                                                                  "--to", "out", "--partial"));
    assert_restore_fails("another user's store", RESTORE(STORE, "roots", "--partial"));
    assert_string_equal(
        cli_ok(ARGV("stat", "-c", "%a %u", "out/setuid", "out/closed/unreadable", "roots/setuid"))
            ->out,
        "755 " NOBODY "\n0 " NOBODY "\n755 1234\n");
    shell("test ! -e roots/block; test -z \"$(getfattr -d -m - roots/capable)\"");
}

static void test_lost_acl_does_not_open_a_file_to_its_group(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir work ram; varve mount store work; mount -t ramfs ramfs ram;"
          "install -m 600 /dev/null work/file; setfacl -m u:99:rw work/file;"
          "mkdir work/.snapshots/then");
    assert_contains(cli_ok(RESTORE("work/file", "ram/file"))->err, "lacks its ACL");
    assert_string_equal(cli_ok(ARGV("stat", "-c", "%a", "ram/file"))->out, "600\n");
}

static void test_database_comes_with_its_journal(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir work; varve mount store work; printf 'SQLite format 3\\0%0100d' 0 >work/db;"
          "echo log >work/db-wal; mkdir work/.snapshots/then; echo other >taken-journal");
    assert_restore_fails("taken-journal exists", RESTORE("work/db", "taken"));
    cli_ok(RESTORE("work/db", "out"));
    shell("cmp out work/db; cmp out-wal work/db-wal");
}

static void test_only_what_each_directory_has_kept_comes_out(void **state) {
    (void)state;
    enter_own_machine();
    shell("mkdir work; varve mount store work; varve ignore add work node_modules; cd work;"
          "mkdir -p db app/node_modules; echo 1 | tee db/f app/f app/node_modules/f log;"
          "varve snapshot create . early; echo 2 | tee db/f app/f log; date +@%s.%N >../time;"
          "echo 3 | tee db/f app/f log; varve retain . all:0 --path db --yes; varve gc .");
    const struct path time = path_format("%.21s", cli_ok(ARGV("cat", "time"))->out);
    assert_restore_fails("out/db: the directory no longer keeps",
                         VARVE("restore", "work", "--at", time.text, "--to", "out"));
    assert_restore_fails("no longer keeps",
                         VARVE("restore", "work/db/f", "--at", time.text, "--to", "out"));
    assert_restore_fails(
        "ignored", VARVE("restore", "work/app/node_modules/f", "--at", "early", "--to", "out"));
    cli_ok(VARVE("restore", "work", "--at", time.text, "--to", "out", "--nearest"));
    assert_text("out/db/f", "1\n");
    assert_text("out/app/f", "2\n");
    assert_string_equal(cli_ok(ARGV("ls", "-A", "out/app/node_modules"))->out, "");

    shell("varve snapshot delete work early; varve purge work/log --history-only --yes");
    assert_restore_fails("part/log: in the store",
                         VARVE("restore", "work", "--at", time.text, "--to", "part", "--exclude",
                               "db", "--partial"));
    assert_string_equal(cli_ok(ARGV("ls", "-A", "part"))->out, "app\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_tree_comes_out_whole_from_a_mount_a_store_and_a_replica),
        CLI_TEST(test_single_files_exclusions_and_dry_runs),
        CLI_TEST(test_now_has_the_writes_to_a_file_that_is_still_open),
        CLI_TEST(test_nothing_at_the_destination_is_replaced),
        CLI_TEST(test_interruption_leaves_nothing_under_the_name),
        CLI_TEST(test_deep_tree_is_copied_and_cleaned_up_with_few_descriptors),
        CLI_TEST(test_partial_restore_skips_what_is_damaged),
        CLI_TEST(test_copy_has_no_more_rights_than_its_maker_or_its_store),
        CLI_TEST(test_lost_acl_does_not_open_a_file_to_its_group),
        CLI_TEST(test_database_comes_with_its_journal),
        CLI_TEST(test_only_what_each_directory_has_kept_comes_out),
    };
    return RUN_TESTS(tests);
}
