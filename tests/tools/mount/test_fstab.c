/* Mounting as a system does: through mount(8), from fstab, and as a user without root. */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tests/tools/machine.h"

#define MOUNT_FROM_FSTAB(...) ARGV("mount", "--fstab", "fstab", __VA_ARGS__)

static void write_fstab(const struct mount_rig *rig, const char *options) {
    text_write(
        "fstab",
        path_format("%s %s fuse.varve %s 0 0\n", rig->store.text, rig->mount.text, options).text);
}

static void mount_from_fstab(struct mount_rig *rig, const char *options) {
    enter_own_machine();
    cli_ok(VARVE("init", "store"));
    write_fstab(rig, options);
    assert_string_equal(cli_ok(MOUNT_FROM_FSTAB("--all"))->err, "");
    cli_adopt_daemon(rig, "mnt");
}

static unsigned long flags_in_force(void) {
    struct statvfs volume;
    assert_sys(statvfs("mnt", &volume));
    assert_true(volume.f_flag & ST_NOATIME); /* Whatever the options. */
    return volume.f_flag & (ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC | ST_SYNCHRONOUS);
}

static void assert_fails_with(const char *words, const char *const argv[]) {
    struct command_result result = {0};
    assert_int_not_equal(command_run(&result, argv), 0);
    assert_contains(result.err, words);
    command_result_free(&result);
}

static void test_mount_8_works_straight_after_each_way_of_stopping(void **state) {
    struct mount_rig *const rig = *state;
    mount_from_fstab(rig, "defaults");
    assert_string_equal(cli_ok(ARGV("findmnt", "-rno", "FSTYPE,SOURCE", rig->mount.text))->out,
                        path_format("fuse.varve %s\n", rig->store.text).text);
    const char *const stops[] = {"umount mnt", "fusermount3 -u mnt", "kill -TERM $0",
                                 "(sleep 0.2; kill -TERM $0) &" /* As a busy daemon would seem. */};
    for (size_t i = 0; i < 2 * VV_COUNT(stops); i++) {
        const char *const stop = stops[i % VV_COUNT(stops)];
        text_write("mnt/file", stop);
        cli_ok(ARGV("sh", "-c", stop, path_format("%d", rig->daemon).text));
        cli_ok(ARGV("mount", "-t", "fuse.varve", "store", "mnt"));
        assert_int_equal(mount_rig_wait(rig), 0);
        cli_adopt_daemon(rig, "mnt");
        assert_text("mnt/file", stop);
    }
}

static void test_fstab_line_takes_the_usual_options(void **state) {
    const struct mount_rig *const rig = *state;
    mount_from_fstab(*state,
                     "defaults,nofail,_netdev,noatime,nodiratime,lazytime,noexec,nodev,sync,"
                     "allow_other,default_permissions,x-systemd.after=a.mount,cache=16M");
    assert_int_equal(flags_in_force(), ST_NOEXEC | ST_NOSUID | ST_NODEV | ST_SYNCHRONOUS);
    text_write("mnt/file", "for all");
    assert_string_equal(cli_ok(AS_NOBODY("cat", "mnt/file"))->out, "for all");
    assert_string_equal(cli_ok(MOUNT_FROM_FSTAB("--all"))->err, ""); /* Sees that it is mounted. */
    assert_int_equal(number_field(cli_json(VARVE("status", "mnt", "--json")), "pid"), rig->daemon);
}

static void test_remount_switches_between_ro_and_rw(void **state) {
    mount_from_fstab(*state, "allow_other,cache=16M");
    const int fd = assert_sys(open("mnt/file", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
    assert_fails_with("open for writing", ARGV("mount", "-o", "remount,ro", "mnt"));
    assert_sys(close(fd));
    cli_ok(ARGV("mount", "-o", "remount,ro,noexec,strictatime", "mnt"));
    assert_int_equal(flags_in_force(), ST_RDONLY | ST_NOSUID | ST_NODEV | ST_NOEXEC);
    assert_errno(unlink("mnt/file"), EROFS);
    cli_ok(MOUNT_FROM_FSTAB("-o", "remount", "mnt"));
    assert_int_equal(flags_in_force(), ST_NOSUID | ST_NODEV);
    assert_sys(unlink("mnt/file"));
}

static const char *user_of_setuid_program(void) {
    cli_ok(ARGV("install", "-m", "4755", "/usr/bin/id", "mnt/id"));
    return cli_ok(AS_NOBODY("mnt/id", "-u"))->out;
}

static int open_device(void) {
    cli_ok(ARGV("cp", "-a", "/dev/null", "mnt/null"));
    const int fd = open("mnt/null", O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fd : close(fd);
}

static void test_fstab_line_gives_setuid_programs_and_devices_no_effect(void **state) {
    mount_from_fstab(*state, "allow_other,nofail");
    assert_string_equal(user_of_setuid_program(), NOBODY "\n");
    assert_errno(open_device(), EACCES);
}

static void test_allow_suid_and_allow_dev_last_until_they_are_forbidden(void **state) {
    mount_from_fstab(*state, "allow_other,allow_suid,allow_dev");
    assert_string_equal(user_of_setuid_program(), "0\n");
    assert_sys(open_device());
    cli_ok(ARGV("mount", "-o", "remount,ro", "mnt"));
    assert_int_equal(flags_in_force(), ST_RDONLY);
    cli_ok(MOUNT_FROM_FSTAB("-o", "remount,nosuid", "mnt"));
    assert_int_equal(flags_in_force(), ST_NOSUID);
}

/* Or a setuid program in a snapshot would take effect. */
static void test_remount_cannot_turn_on_suid_or_dev(void **state) {
    enter_own_machine();
    assert_refused(*state, "not a varve mount", VARVE("mount", "store", "mnt", "-o", "remount"));
    cli_mount(*state);
    assert_fails_with("cannot turn on", ARGV("mount", "-o", "remount,suid,allow_suid", "mnt"));
    assert_fails_with("cannot turn on", ARGV("mount", "-o", "remount,dev,allow_dev", "mnt"));
    assert_fails_with("cannot turn on", VARVE("mount", "store", "mnt", "-o", "remount,suid"));
    cli_ok(ARGV("mount", "-o", "remount,suid,dev", "mnt"));
    cli_ok(ARGV("mount", "-o", "remount,ro", "mnt"));
    assert_int_equal(flags_in_force(), ST_RDONLY | ST_NOSUID | ST_NODEV);
}

static void mount_as_nobody(struct mount_rig *rig) {
    assert_string_equal(cli_ok(VARVE_AS_NOBODY("mount", "store", "mnt"))->out, "");
    cli_adopt_daemon(rig, "store");
    cli_ok(AS_NOBODY("sh", "-c", "echo line >>mnt/file"));
}

static void test_user_mounts_and_stops_without_root(void **state) {
    struct mount_rig *const rig = *state;
    enter_own_machine();
    cli_ok(ARGV("chown", NOBODY, "mnt"));
    mount_as_nobody(rig);
    cli_ok(VARVE_AS_NOBODY("snapshot", "create", "mnt", "first"));
    assert_one_line(CLI_FAILED, "only root",
                    VARVE_AS_NOBODY("mount", "store", "mnt", "-o", "remount"));
    cli_ok(VARVE_AS_NOBODY("unmount", "mnt"));
    assert_int_equal(mount_rig_wait(rig), 0);

    mount_as_nobody(rig);
    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_false(is_mounted(rig->mount.text));

    mount_as_nobody(rig);
    assert_sys(kill(rig->daemon, SIGKILL));
    assert_int_equal(mount_rig_wait(rig), COMMAND_SIGNALLED + SIGKILL);

    mount_as_nobody(rig);
    assert_string_equal(cli_ok(AS_NOBODY("cat", "mnt/.snapshots/first/file", "mnt/file"))->out,
                        "line\nline\nline\nline\nline\n");
    mount_rig_unmount(rig); /* Root may, too. */
}

/* Root's requests may hold secrets, so they do not go to just anyone who can read the store. */
static void test_root_asks_a_mere_readers_daemon_only_about_its_mount(void **state) {
    (void)state;
    enter_own_machine();
    cli_ok(VARVE("init", "store"));
    cli_ok(ARGV("chmod", "-R", "a+rX", "store"));
    cli_ok(ARGV("chown", NOBODY, "mnt"));
    cli_ok(VARVE_AS_NOBODY("mount", "store", "mnt", "-o", "ro"));
    assert_contains(cli_ok(VARVE_AS_NOBODY("status", "store"))->out, "pid");
    assert_contains(cli_ok(VARVE("status", "store"))->out, "not mounted");
    assert_contains(cli_ok(VARVE("status", "mnt"))->out, "pid");
    cli_ok(VARVE("unmount", "mnt"));
    cli_ok(VARVE("snapshot", "create", "store", "closed"));
}

static void test_user_is_told_why_fusermount_refuses(void **state) {
    (void)state;
    enter_own_machine();
    assert_fails_with("no write access", VARVE_AS_NOBODY("mount", "store", "mnt"));
    assert_errno(access("store", F_OK), ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_mount_8_works_straight_after_each_way_of_stopping),
        CLI_TEST(test_fstab_line_takes_the_usual_options),
        CLI_TEST(test_remount_switches_between_ro_and_rw),
        CLI_TEST(test_fstab_line_gives_setuid_programs_and_devices_no_effect),
        CLI_TEST(test_allow_suid_and_allow_dev_last_until_they_are_forbidden),
        CLI_TEST(test_remount_cannot_turn_on_suid_or_dev),
        CLI_TEST(test_user_mounts_and_stops_without_root),
        CLI_TEST(test_root_asks_a_mere_readers_daemon_only_about_its_mount),
        CLI_TEST(test_user_is_told_why_fusermount_refuses),
    };
    return RUN_TESTS(tests);
}
