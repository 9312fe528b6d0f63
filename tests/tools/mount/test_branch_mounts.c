/* Branches in other places: -o branch=NAME, and `varve run --branch`. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"
#include "tests/tools/machine.h"

#define IN_MOUNT "mnt/.varve/branches/a"

static struct stat stat_of(const char *path) {
    struct stat st;
    assert_sys(stat(path, &st));
    return st;
}

static bool is_symlink(const char *path) {
    struct stat st;
    assert_sys(lstat(path, &st));
    return S_ISLNK(st.st_mode);
}

static void assert_one_file(const char *a, const char *b) {
    assert_int_equal(stat_of(a).st_dev, stat_of(b).st_dev);
    assert_int_equal(stat_of(a).st_ino, stat_of(b).st_ino);
}

static void fill_and_fork(void) {
    assert_sys(mkdir("mnt/d", 0755));
    text_write("mnt/d/f", "old");
    cli_ok(VARVE("branch", "create", "mnt", "a"));
    assert_sys(mkdir("other", 0755));
}

static void mount_with_branch(struct mount_rig *rig) {
    enter_own_machine();
    cli_mount(rig);
    fill_and_fork();
}

static void mount_as_nobody(struct mount_rig *rig) {
    enter_own_machine();
    cli_ok(ARGV("install", "-d", "-o", NOBODY, "mnt", "other"));
    cli_ok(VARVE_AS_NOBODY("mount", "store", "mnt"));
    cli_adopt_daemon(rig, "store");
    cli_ok(AS_NOBODY("sh", "-c", "mkdir mnt/d && echo old >mnt/d/f"));
}

static void assert_fails_with(const char *words, const char *const argv[]) {
    struct command_result result = {0};
    assert_int_not_equal(command_run(&result, argv), 0);
    assert_contains(result.err, words);
    command_result_free(&result);
}

#define SHELL(script) ARGV("sh", "-ec", script)
#define NOBODYS_SHELL(script) AS_NOBODY("sh", "-ec", script)

/* ---- Mounting ---- */

static void test_root_binds_a_branch_of_a_mounted_store(void **state) {
    mount_with_branch(*state);
    const int held = assert_sys(open(IN_MOUNT "/d/f", O_RDONLY | O_CLOEXEC));
    cli_ok(VARVE("mount", "store", "other", "-o", "branch=a"));
    assert_sys(close(held));
    assert_one_file("other/d/f", IN_MOUNT "/d/f");
    text_write("other/d/f", "new");
    assert_text("mnt/d/f", "old");
    assert_one_line(CLI_FAILED, "unmount that first", VARVE("unmount", "mnt"));
    assert_one_line(CLI_FAILED, "/other", VARVE("branch", "delete", "mnt", "a"));
    cli_ok(VARVE("unmount", "other"));

    cli_ok(VARVE("store", "other", "-o", "branch=a,ro,nofail"));
    cli_ok(VARVE("store", "other", "-o", "branch=a,ro,nofail"));
    assert_text("other/d/f", "new");
    assert_errno(unlink("other/d/f"), EROFS);
    struct statvfs volume;
    assert_sys(statvfs("other", &volume));
    assert_true(volume.f_flag & ST_NOSUID);
    assert_true(volume.f_flag & ST_NOATIME);
    cli_ok(VARVE("unmount", "other"));
}

static void test_branch_is_mounted_without_its_main_tree(void **state) {
    struct mount_rig *const rig = *state;
    mount_with_branch(rig);
    mount_rig_unmount(rig);
    assert_one_line(CLI_FAILED, "missing",
                    VARVE("mount", "store", "other", "-o", "branch=missing"));
    assert_refused(rig, "store", VARVE("mount", "nowhere", "other", "-o", "branch=a"));
    assert_refused(rig, "branch=a/b", VARVE("mount", "store", "other", "-o", "branch=a/b"));
    cli_ok(VARVE("mount", "store", "other", "-o", "branch=a"));
    cli_adopt_daemon(rig, "store");
    text_write("other/d/f", "new");
    assert_sys(mkdir("other/.snapshots/s", 0755));
    const int fd = assert_sys(open("other/d/f", O_RDWR | O_CLOEXEC));
    assert_sys(unlink("other/d/f"));

    cli_ok(VARVE("mount", "store", "mnt"));
    assert_true(is_symlink(IN_MOUNT));
    assert_one_file("other/d", IN_MOUNT "/d");
    assert_text("mnt/.snapshots/s/d/f", "old");
    assert_text("other/.snapshots/s/d/f", "new");
    text_write("other/d/extra", "");
    cli_ok(SHELL("varve restore " IN_MOUNT "/d/extra --at s"));
    assert_errno(access("other/d/extra", F_OK), ENOENT);
    cli_ok(VARVE("unmount", "mnt"));

    assert_sys(write(fd, "x", 1));
    assert_sys(close(fd));
    cli_ok(VARVE("restore", "other/d/f", "--at", "s"));
    assert_text("other/d/f", "new");
    cli_ok(VARVE("unmount", "other"));
    assert_int_equal(mount_rig_wait(rig), 0);
}

static void test_mount_of_a_deleted_branch_is_unmounted(void **state) {
    mount_with_branch(*state);
    static const char *const options[] = {"branch=a", "branch=a,allow_other"}; /* Bound, and not. */
    for (size_t i = 0; i < VV_COUNT(options); i++) {
        cli_ok(VARVE("mount", "store", "other", "-o", options[i]));
        assert_int_equal(is_symlink(IN_MOUNT), i);
        cli_ok(VARVE("branch", "delete", "mnt", "a", "--yes"));
        cli_ok(VARVE("branch", "create", "mnt", "a"));
        assert_errno(mkdir("other/lost", 0755), ESTALE);
        assert_text(IN_MOUNT "/d/f", "old");
        cli_ok(VARVE("branch", "delete", "mnt", "a")); /* The old one's mount does not use it. */
        cli_ok(VARVE("branch", "create", "mnt", "a"));
        cli_ok(VARVE("unmount", "other"));
    }
    cli_ok(VARVE("branch", "delete", "mnt", "a"));
}

static void test_dead_bind_mount_is_replaced(void **state) {
    mount_with_branch(*state);
    cli_ok(VARVE("mount", "store", "other", "-o", "branch=a"));
    text_write("other/d/f", "new");
    mount_rig_kill(*state);
    cli_mount(*state);
    cli_ok(VARVE("mount", "store", "other", "-o", "branch=a"));
    assert_text("other/d/f", "new");
    cli_ok(VARVE("unmount", "other"));
}

static void test_branch_of_the_past_is_mounted(void **state) {
    mount_with_branch(*state);
    text_write(IN_MOUNT "/d/f", "then");
    cli_ok(VARVE("snapshot", "create", "mnt", "s"));
    text_write(IN_MOUNT "/d/f", "now");
    cli_ok(VARVE("mount", "store", "other", "-o", "branch=a,at=s"));
    assert_text("other/d/f", "then");
    assert_text(IN_MOUNT "/d/f", "now");
    cli_ok(VARVE("unmount", "other"));
}

static void test_users_mount_becomes_the_branchs_one_home(void **state) {
    mount_as_nobody(*state);
    cli_ok(VARVE_AS_NOBODY("branch", "create", "mnt", "a"));
    const char *const from_inside =
        "top=$PWD; cd " IN_MOUNT "; (cd $top; varve mount store other -o branch=a); exit";
    assert_one_line(CLI_FAILED, "working directory", NOBODYS_SHELL(from_inside));
    cli_ok(NOBODYS_SHELL("cat " IN_MOUNT "/d/f; varve mount store other -o branch=a\n"
                         "test -L " IN_MOUNT "; echo new >other/d/f; varve unmount other\n"
                         "test ! -L " IN_MOUNT "; grep new " IN_MOUNT "/d/f; grep old mnt/d/f"));
}

static void test_files_without_history_count_as_inherited(void **state) {
    enter_own_machine();
    init_with_old_mark("cache");
    mount_rig_mount(*state, "allow_other,allow_suid,history_access=all");
    shell("echo text >mnt/cache/f; chmod 4755 mnt/cache/f");
    fill_and_fork();
    const char *const file = IN_MOUNT "/cache/f";
    assert_int_equal(stat_of(file).st_mode & ALLPERMS, 0755);
    cli_ok(AS_NOBODY("cat", file));
    assert_sys(chmod("mnt/cache/f", 0700));
    assert_fails_with("denied", AS_NOBODY("cat", file));
}

/* ---- Running ---- */

static void test_run_has_the_branch_at_the_projects_path(void **state) {
    const struct mount_rig *const rig = *state;
    mount_with_branch(*state);
    const struct command_result *const result =
        cli_ok(SHELL("cd mnt/d; varve run --branch new -- sh -c 'pwd -P; echo changed >$PWD/f'"));
    assert_string_equal(result->out, path_join(rig->mount.text, "d\n").text);
    assert_contains(result->err, "M f\n");
    assert_contains(result->err, path_format("varve branch merge %s new\n", rig->mount.text).text);
    assert_contains(result->err, "/.varve/branches/new --run 1\n");
    assert_text("mnt/d/f", "old");
    assert_text("mnt/.varve/branches/new/d/f", "changed\n");
    cli_ok(VARVE("undo", "mnt/.varve/branches/new", "--run", "1"));
    assert_text("mnt/.varve/branches/new/d/f", "old");
}

static void test_user_nests_runs_in_branches_without_root(void **state) {
    mount_as_nobody(*state);
    cli_ok(NOBODYS_SHELL("cd mnt/d; varve run --branch a -- sh -ec '"
                         "echo a >f; test $(id -u) = " NOBODY "; varve log f\n"
                         "varve run --branch b -- sh -c \"echo b >>f\"'"));
    const char *const all = "cd mnt; cat d/f .varve/branches/a/d/f .varve/branches/b/d/f";
    assert_string_equal(cli_ok(NOBODYS_SHELL(all))->out, "old\na\na\nb\n");
}

static void test_run_says_why_it_cannot_enter_a_branch(void **state) {
    mount_with_branch(*state);
    assert_sys(mkdir("mnt/later", 0755));
    assert_fails_with("has no directory 'later'",
                      SHELL("cd mnt/later; varve run --branch a -- true"));
    assert_sys(symlink("/tmp", IN_MOUNT "/later"));
    assert_fails_with("has no directory 'later'",
                      SHELL("cd mnt/later; varve run --branch a -- true"));
    assert_fails_with("not in a varve mount", VARVE("run", "--branch", "a", "--", "true"));
    assert_fails_with(
        "needs root or a user namespace",
        ARGV("unshare", "-Ur", "sh", "-c",
             "cd mnt; echo 0 >/proc/sys/user/max_mnt_namespaces; varve run --branch b -- true"));
    assert_errno(access("mnt/.varve/branches/b", F_OK), ENOENT);
}

static void test_run_keeps_its_branch_and_the_mount_busy(void **state) {
    mount_with_branch(*state);
    const struct command_result *const result = cli_ok(SHELL(
        "mkfifo ready go; top=$PWD\n"
        "(cd mnt; exec varve run --branch a -- sh -c \"cd /; : >$top/ready; cat $top/go\") &\n"
        "cat ready; varve unmount mnt || :; varve branch delete mnt a || :; : >go; wait"));
    assert_contains(result->err, "has one of its branches mounted");
    assert_contains(result->err, "branch 'a' is in use");
    assert_text(IN_MOUNT "/d/f", "old");
    cli_ok(VARVE("branch", "delete", "mnt", "a"));
}

/* Runs `outside` while a run in branch "a" has done `inside` and waits. Then the run does `last`.
 */
static struct path beside_run(const char *inside, const char *outside, const char *last) {
    return path_format("rm -f ready go; mkfifo ready go; export top=$PWD\n"
                       "(cd mnt; exec varve run --branch a -- sh -ec '%s\n"
                       ": >$top/ready; cat $top/go; %s') &\n"
                       "cat ready; trap ': >go; wait $!' EXIT; %s",
                       inside, last, outside);
}

/* The tests' mounts are private, so the kernel takes no copy away. */
static void test_run_keeps_another_store_mounted_only_while_it_uses_it(void **state) {
    mount_with_branch(*state);
    cli_ok(SHELL("varve mount second other; echo there >other/f"));
    const struct path in_use = beside_run("cd $top/other", "! varve unmount other", "cat f");
    assert_contains(cli_ok(SHELL(in_use.text))->err, "has a copy of this mount");
    const struct path refused = beside_run(
        ":", "for try in 1 2; do ! varve unmount other 3<other/f; done", "cat $top/other/f");
    assert_string_equal(cli_ok(SHELL(refused.text))->out, "there\n");
    const struct path idle =
        beside_run(":", "varve unmount other; varve mount second other; cat other/f", ":");
    assert_string_equal(cli_ok(SHELL(idle.text))->out, "there\n");
    cli_ok(VARVE("unmount", "other"));
}

static void test_users_unmount_names_the_run_that_holds_a_copy(void **state) {
    mount_as_nobody(*state);
    cli_ok(NOBODYS_SHELL("varve mount second other; echo there >other/f"));
    const struct path script = beside_run(":", "varve unmount other || cat other/f", ":");
    const struct command_result *const result = cli_ok(NOBODYS_SHELL(script.text));
    assert_contains(result->err, "has a copy of this mount");
    assert_string_equal(result->out, "there\n");
    cli_ok(VARVE_AS_NOBODY("unmount", "other"));
}

static void test_frozen_mount_does_not_hold_up_a_deletion(void **state) {
    mount_with_branch(*state);
    cli_ok(SHELL("varve mount second other; mkdir other/a; top=$PWD\n"
                 "pid=$(varve status other | awk '$1 == \"pid\" { print $2 }')\n"
                 "cd other/a; kill -STOP $pid; trap 'kill -CONT $pid' EXIT\n"
                 "(cd $top; varve branch delete mnt a)"));
    cli_ok(VARVE("unmount", "other"));
}

static void test_run_in_a_branch_cannot_destroy_history(void **state) {
    mount_with_branch(*state);
    cli_ok(VARVE("snapshot", "create", "mnt", "s"));
    assert_fails_with("cannot", SHELL("cd mnt; varve run --branch a -- varve purge d --yes"));
    assert_fails_with("not permitted", SHELL("cd mnt; varve run --branch a -- rmdir .snapshots/s"));
    assert_text("mnt/.snapshots/s/d/f", "old");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_root_binds_a_branch_of_a_mounted_store),
        CLI_TEST(test_branch_is_mounted_without_its_main_tree),
        CLI_TEST(test_mount_of_a_deleted_branch_is_unmounted),
        CLI_TEST(test_dead_bind_mount_is_replaced),
        CLI_TEST(test_branch_of_the_past_is_mounted),
        CLI_TEST(test_users_mount_becomes_the_branchs_one_home),
        CLI_TEST(test_files_without_history_count_as_inherited),
        CLI_TEST(test_run_has_the_branch_at_the_projects_path),
        CLI_TEST(test_user_nests_runs_in_branches_without_root),
        CLI_TEST(test_run_says_why_it_cannot_enter_a_branch),
        CLI_TEST(test_run_keeps_its_branch_and_the_mount_busy),
        CLI_TEST(test_run_keeps_another_store_mounted_only_while_it_uses_it),
        CLI_TEST(test_users_unmount_names_the_run_that_holds_a_copy),
        CLI_TEST(test_frozen_mount_does_not_hold_up_a_deletion),
        CLI_TEST(test_run_in_a_branch_cannot_destroy_history),
    };
    return RUN_TESTS(tests);
}
