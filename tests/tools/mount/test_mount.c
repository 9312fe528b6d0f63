/* Starting and stopping a mount, in every way that there is. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/tools/cli.h"

static void assert_store_is_free(void) {
    const int fd = assert_sys(open("store", O_RDONLY | O_CLOEXEC));
    assert_sys(flock(fd, LOCK_EX | LOCK_NB));
    assert_sys(close(fd));
    assert_errno(access("store/control.sock", F_OK), ENOENT);
}

static void kill_daemon(struct mount_rig *rig) {
    assert_sys(kill(rig->daemon, SIGKILL));
    assert_int_equal(mount_rig_wait(rig), COMMAND_SIGNALLED + SIGKILL);
    assert_true(is_mounted(rig->mount.text));
}

static void test_mount_says_so_only_when_it_makes_the_store(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    assert_string_equal(cli_ok(VARVE("mount", "store", "mnt"))->err,
                        path_format("varve: made a new store in %s\n", rig->store.text).text);
    assert_true(is_mounted(rig->mount.text));
    text_write("mnt/file", "kept");
    cli_adopt_daemon(rig, "mnt");
    mount_rig_unmount(rig);

    assert_string_equal(cli_ok(VARVE("mount", "store", "mnt"))->err, "");
    assert_text("mnt/file", "kept");
    cli_adopt_daemon(rig, "mnt");
}

/* Or $(varve mount ...) would never end, and the caller's disk could not be unmounted. */
static void test_daemon_keeps_nothing_of_its_callers(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    cli_ok(ARGV("sh", "-c", "\"$0\" mount store mnt 2>&1 9>&1 | cat", varve_command));
    cli_adopt_daemon(rig, "mnt");
    assert_int_equal(getsid(rig->daemon), rig->daemon);
    assert_string_equal(
        cli_ok(ARGV("readlink", path_format("/proc/%d/cwd", rig->daemon).text))->out, "/\n");
}

static void test_mount_works_with_standard_descriptors_closed(void **state) {
    require_fuse();
    cli_ok(ARGV("sh", "-c", "\"$0\" mount store mnt <&- >&- 2>&-", varve_command));
    cli_adopt_daemon(*state, "mnt");
    text_write("mnt/file", "kept");
    mount_rig_unmount(*state);
    cli_mount(*state);
    assert_text("mnt/file", "kept");
}

static void test_unmount_returns_once_the_store_is_closed(void **state) {
    cli_mount(*state);
    cli_ok(ARGV("dd", "if=/dev/urandom", "of=mnt/file", "bs=1M", "count=16"));
    assert_string_equal(cli_ok(VARVE("unmount", "mnt/"))->err, "");
    assert_store_is_free();
    assert_int_equal(mount_rig_wait(*state), 0);
}

/* Or unmounting the store's disk next could find it busy. */
static void test_unmount_returns_once_the_daemon_has_exited(void **state) {
    struct mount_rig *const rig = *state;
    for (int round = 0; round < 20; round++) {
        cli_mount(rig);
        cli_ok(VARVE("unmount", "mnt"));
        siginfo_t exited = {0};
        assert_sys(waitid(P_PID, (id_t)rig->daemon, &exited, WEXITED | WNOHANG | WNOWAIT));
        assert_int_equal(exited.si_pid, rig->daemon);
        assert_int_equal(mount_rig_wait(rig), 0);
    }
}

static void test_unmount_does_not_vouch_for_a_store_that_was_moved(void **state) {
    cli_mount(*state);
    text_write("mnt/file", "kept");
    assert_sys(rename("store", "moved"));
    assert_one_line(CLI_FAILED, "cannot be confirmed", VARVE("unmount", "mnt"));
    assert_int_equal(mount_rig_wait(*state), 0);
    assert_sys(rename("moved", "store"));
    assert_store_is_free();
    cli_mount(*state);
    assert_text("mnt/file", "kept");
}

static void test_commands_on_a_mount_leave_alone_a_store_that_took_its_stores_path(void **state) {
    cli_mount(*state);
    assert_sys(rename("store", "moved"));
    cli_ok(VARVE("init", "store"));
    assert_one_line(CLI_FAILED, "no longer at", VARVE("snapshot", "create", "mnt", "a"));
    assert_sys(mkdir("second", 0755));
    cli_ok(VARVE("mount", "store", "second"));
    assert_one_line(CLI_FAILED, "no longer at", VARVE("snapshot", "create", "mnt", "a"));
    assert_string_equal(cli_ok(VARVE("snapshot", "list", "second"))->out, "");
    cli_ok(VARVE("snapshot", "create", "moved", "a"));
    assert_sys(access("mnt/.snapshots/a", F_OK));

    assert_one_line(CLI_FAILED, "cannot be confirmed", VARVE("unmount", "mnt"));
    assert_int_equal(mount_rig_wait(*state), 0);
    cli_ok(VARVE("snapshot", "create", "second", "still-served"));
}

static void test_signals_unmount_and_keep_what_was_written(void **state) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    for (size_t i = 0; i < VV_COUNT(signals); i++) {
        const struct path file = path_format("mnt/%zu", i);
        const int fd = assert_sys(open(file.text, O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
        assert_int_equal(write(fd, "still open", 10), 10);
        assert_sys(kill(rig->daemon, signals[i]));
        assert_int_equal(mount_rig_wait(rig), 0);
        close(fd);
        assert_false(is_mounted(rig->mount.text));
        assert_store_is_free();
        cli_mount(rig);
        assert_text(file.text, "still open");
    }
}

/* fusermount3 does not wait for the daemon, so the next one starts while that is closing. */
static void test_mount_works_straight_after_fusermount(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    for (int round = 0; round < 5; round++) {
        const struct path text = path_format("round %d", round);
        text_write("mnt/file", text.text);
        cli_ok(ARGV("fusermount3", "-u", "mnt"));
        cli_ok(VARVE("mount", "store", "mnt"));
        assert_int_equal(mount_rig_wait(rig), 0);
        cli_adopt_daemon(rig, "mnt");
        assert_text("mnt/file", text.text);
    }
}

static void test_mount_replaces_a_dead_mount(void **state) {
    cli_mount(*state);
    text_write("mnt/file", "closed before the kill");
    kill_daemon(*state);
    cli_mount(*state);
    assert_text("mnt/file", "closed before the kill");
    mount_rig_unmount(*state); /* Which checks that the dead one is not underneath. */
}

static void test_unmount_clears_a_dead_mount_that_is_in_use(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    const int fd = assert_sys(open("mnt", O_RDONLY | O_CLOEXEC));
    kill_daemon(rig);
    assert_true(
        json_is_false(json_object_get(cli_json(VARVE("status", "mnt", "--json")), "mounted")));
    cli_ok(VARVE("unmount", "mnt"));
    close(fd);
    assert_false(is_mounted(rig->mount.text));
    assert_store_is_free();
}

static void test_fstab_form_mounts_a_store_that_init_made(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    assert_contains(cli_ok(VARVE("init", "store"))->err, "made a new store");
    cli_ok(VARVE(rig->store.text, rig->mount.text, "-o", "rw,noatime,nofail,x-systemd.automount"));
    cli_adopt_daemon(rig, "mnt");
    text_write("mnt/file", "usable");
}

static void test_option_ro_refuses_changes(void **state) {
    cli_mount(*state);
    text_write("mnt/file", "kept");
    mount_rig_unmount(*state);
    mount_rig_mount(*state, "ro");
    assert_errno(unlink("mnt/file"), EROFS);
    assert_text("mnt/file", "kept");
}

static int64_t bytes_stored_for_text(struct mount_rig *rig, const char *options) {
    mount_rig_mount(rig, options);
    cli_ok(ARGV("sh", "-c", "seq 200000 >mnt/numbers"));
    mount_rig_unmount(rig);
    const int64_t bytes = number_field(cli_json(VARVE("status", "store", "--json")), "blob_bytes");
    tree_remove("store");
    return bytes;
}

static void test_option_compress_reaches_the_store(void **state) {
    const int64_t plain = bytes_stored_for_text(*state, "compress=0,cache=8MiB");
    assert_true(plain > 1200000);
    assert_true(bytes_stored_for_text(*state, "compress=0,,compress=1") < plain / 2);
}

/* The mount table escapes some of these, and an option list splits at others. */
static void test_awkward_paths_work_in_every_command(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    const struct path store = path_format("s t,ro\\040\n#%0120d", 0); /* Too long for a socket. */
    const char *const dir = "m n,t\\\t\"\xc3\xa9";
    assert_sys(mkdir(dir, 0755));
    cli_ok(VARVE("mount", store.text, dir));
    cli_adopt_daemon(rig, dir);
    text_write(path_join(dir, "file").text, "writable");
    const json_t *const status = cli_json(VARVE("status", store.text, "--json"));
    assert_string_equal(string_field(status, "store"),
                        path_join(rig->folder.text, store.text).text);
    assert_string_equal(string_field(status, "mount_point"), path_join(rig->folder.text, dir).text);
    assert_contains(cli_ok(VARVE("status", dir))->out, "/s t,ro\\\\040\\x0a#000");
    cli_ok(VARVE("unmount", dir));
    assert_int_equal(mount_rig_wait(rig), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_mount_says_so_only_when_it_makes_the_store),
        CLI_TEST(test_daemon_keeps_nothing_of_its_callers),
        CLI_TEST(test_mount_works_with_standard_descriptors_closed),
        CLI_TEST(test_unmount_returns_once_the_store_is_closed),
        CLI_TEST(test_unmount_returns_once_the_daemon_has_exited),
        CLI_TEST(test_unmount_does_not_vouch_for_a_store_that_was_moved),
        CLI_TEST(test_commands_on_a_mount_leave_alone_a_store_that_took_its_stores_path),
        CLI_TEST(test_signals_unmount_and_keep_what_was_written),
        CLI_TEST(test_mount_works_straight_after_fusermount),
        CLI_TEST(test_mount_replaces_a_dead_mount),
        CLI_TEST(test_unmount_clears_a_dead_mount_that_is_in_use),
        CLI_TEST(test_fstab_form_mounts_a_store_that_init_made),
        CLI_TEST(test_option_ro_refuses_changes),
        CLI_TEST(test_option_compress_reaches_the_store),
        CLI_TEST(test_awkward_paths_work_in_every_command),
    };
    return RUN_TESTS(tests);
}
