/* -o at=TIME, beside other mounts of the store. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <time.h>
#include <unistd.h>

#include "base/env/mount_table.h"
#include "fuse/daemon/daemon.h"
#include "tests/fs/views/shim.h"
#include "tests/fs/views/views_rig.h"

static const char *store;

/* Leaves the store mounted on mnt, with the snapshots one and two, and works beside it. */
static void prepare(struct mount_rig *rig) {
    store = rig->store.text;
    mounted_enter(rig, NULL);
    static const char *const names[] = {"one", "two"};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        put_text("f", names[i]);
        assert_sys(mkdir(path_join(".snapshots", names[i]).text, 0755));
        assert_sys(mkdir(path_join(rig->folder.text, names[i]).text, 0755));
    }
    put_text("f", "present");
    assert_sys(chdir(rig->folder.text));
}

static bool is_mounted_here(const struct mount_rig *rig, const char *dir) {
    return is_mounted(path_join(rig->folder.text, dir).text);
}

static void test_past_is_read_only_beside_the_present(void **state) {
    prepare(*state);
    VARVE_OK("mount", store, "one", "-o", "at=one,rw");
    struct command_result result = {0};
    assert_int_equal(RUN_VARVE(&result, "mount", store, "two", "-o", "at=now"), 0);
    assert_contains(result.err, "two shows 2");
    command_result_free(&result);
    put_text("mnt/f", "since");
    put_text("mnt/g", "new");
    assert_text("one/f", "one");
    assert_text("two/f", "present");
    assert_string_equal(names_joined("two").text, "f");
    assert_errno(access("one/.snapshots", F_OK), ENOENT);
    assert_errno(access("one/.versions", F_OK), ENOENT);
    assert_errno(creat("one/new", 0644), EROFS);
    if (geteuid() == 0)
        assert_sys(mount(NULL, "one", NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV, NULL));
    assert_errno(creat("one/new", 0644), EROFS);
    assert_errno(open("one/f", O_WRONLY), EROFS);
    assert_errno(unlink("one/f"), EROFS);
    VARVE_OK("unmount", "one");
    assert_text("two/f", "present");
    assert_text("mnt/f", "since");
}

/* Thinning renames a version, so none may follow in the background while they are read. */
static struct path versions_after_thinning(const struct mount_rig *rig) {
    thin_everything(rig);
    VARVE_OK("retain", "mnt", "all:forever");
    return contents_joined("mnt/.versions/f");
}

static void test_mount_keeps_its_time_until_it_is_unmounted(void **state) {
    prepare(*state);
    VARVE_OK("mount", store, "one", "-o", "at=one");
    assert_sys(rmdir("mnt/.snapshots/one"));
    assert_sys(rmdir("mnt/.snapshots/two"));
    assert_string_equal(versions_after_thinning(*state).text, "one present");
    assert_text("one/f", "one");
    VARVE_OK("unmount", "one");
    assert_string_equal(versions_after_thinning(*state).text, "present");
}

static void test_present_comes_and_goes_while_the_past_stays(void **state) {
    struct mount_rig *const rig = *state;
    prepare(rig);
    VARVE_OK("mount", store, "one", "-o", "at=one");
    VARVE_OK("unmount", "mnt");
    assert_text("one/f", "one");
    VARVE_OK("snapshot", "create", store, "between");
    VARVE_OK("mount", store, "mnt");
    assert_text("mnt/.snapshots/between/f", "present");
    put_text("mnt/f", "again");
    VARVE_OK("unmount", "one");
    assert_text("mnt/f", "again");
    VARVE_OK("unmount", "mnt");
    assert_int_equal(mount_rig_wait(rig), 0);
    mount_rig_mount(rig, NULL);
    assert_text("mnt/f", "again");
}

static void test_past_may_come_first(void **state) {
    struct mount_rig *const rig = *state;
    prepare(rig);
    mount_rig_unmount(rig);
    VARVE_OK("mount", store, "one", "-o", "at=one");
    mount_rig_mount(rig, NULL);
    put_text("mnt/f", "as a guest");
    VARVE_OK("mount", store, "two", "-o", "at=now");
    assert_text("two/f", "as a guest");
    mount_rig_unmount(rig);
    assert_text("one/f", "one");
}

/* The daemon's own sync comes a second after the write, and so is most unlikely to pass for this.
 */
static void test_unmounting_the_present_syncs_though_the_daemon_stays(void **state) {
    struct shim *const shim = shim_start(*state);
    prepare(*state);
    VARVE_OK("mount", store, "one", "-o", "at=one");
    put_text("mnt/f", "last words");
    const uint64_t before = shim->syncs;
    VARVE_OK("unmount", "mnt");
    assert_true(shim->syncs > before);
    shim_stop(shim);
}

static pid_t start_attached_mount(const struct mount_rig *rig, const char *name) {
    const pid_t attached_mount = command_start(
        ARGV(varve_command, "mount", store, name, "-f", "-o", path_format("at=%s", name).text),
        STDOUT_FILENO, STDERR_FILENO);
    for (int polls = 0; !is_mounted_here(rig, name); polls++) {
        assert_true(polls < 30000);
        usleep(1000);
    }
    assert_text(path_join(name, "f").text, name);
    return attached_mount;
}

static void test_signal_ends_a_attached_mount_alone_and_the_daemon_with_all(void **state) {
    struct mount_rig *const rig = *state;
    prepare(rig);
    const pid_t one = start_attached_mount(rig, "one");
    const pid_t two = start_attached_mount(rig, "two");
    assert_sys(kill(one, SIGTERM));
    assert_int_equal(command_wait(one), 0);
    assert_false(is_mounted_here(rig, "one"));
    assert_text("two/f", "two");

    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_int_equal(command_wait(two), 0);
    assert_false(is_mounted_here(rig, "two"));
}

static void test_death_of_either_leaves_a_dead_mount_and_no_hang(void **state) {
    struct mount_rig *const rig = *state;
    prepare(rig);
    const pid_t one = start_attached_mount(rig, "one");
    const pid_t two = start_attached_mount(rig, "two");
    assert_sys(kill(one, SIGKILL));
    assert_int_equal(command_wait(one), COMMAND_SIGNALLED + SIGKILL);
    for (int polls = 0; !mount_table_is_dead("one"); polls++) {
        assert_true(polls < 30000);
        usleep(1000);
    }
    VARVE_OK("unmount", "one");
    assert_text("mnt/f", "present");

    mount_rig_kill(rig);
    assert_int_equal(command_wait(two), 1);
    assert_true(mount_table_is_dead("two"));
    VARVE_OK("mount", store, "two", "-o", "at=two");
    assert_text("two/f", "two");
}

static void test_local_time_is_in_the_zone_of_the_command(void **state) {
    prepare(*state);
    usleep(1100 * 1000);
    struct tm there;
    gmtime_r(&(time_t){time(NULL) + 5L * 3600}, &there);
    put_text("mnt/f", "since");
    char option[64];
    assert_true(strftime(option, sizeof option, "at=%F %T", &there) > 0);
    assert_command_ok(ARGV("env", "TZ=UTC-5", varve_command, "mount", store, "one", "-o", option));
    assert_text("one/f", "present");
}

static void assert_refused(const struct mount_rig *rig, const char *option, const char *words) {
    struct command_result result = {0};
    assert_int_equal(RUN_VARVE(&result, "mount", store, "one", "-o", option), 1);
    assert_contains(result.err, words);
    command_result_free(&result);
    assert_false(is_mounted_here(rig, "one"));
}

static void test_time_that_cannot_be_shown_is_refused_with_the_reason(void **state) {
    struct mount_rig *const rig = *state;
    prepare(rig);
    for (int with_daemon = 1; with_daemon >= 0; with_daemon--) {
        assert_refused(rig, "at=2261", "future");
        assert_refused(rig, "at=yesterday", "before the store");
        assert_refused(rig, "at=typo", "nor a snapshot");
        assert_refused(rig, "at=2026-02-30", "of the calendar");
        assert_refused(rig, "at=", "at=");
        assert_refused(rig, "history_access=some", "owner or all");
        if (with_daemon) mount_rig_unmount(rig);
    }
}

static void test_mounts_past_the_limit_are_refused(void **state) {
    prepare(*state);
    for (int i = 1; i < DAEMON_MAX_MOUNTS; i++) {
        const struct path dir = path_format("past%d", i);
        assert_sys(mkdir(dir.text, 0755));
        VARVE_OK("mount", store, dir.text, "-o", "at=two");
    }
    assert_refused(*state, "at=one", "mounts at once");
    assert_text("past1/f", "two");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_past_is_read_only_beside_the_present),
        MOUNTED_TEST(test_mount_keeps_its_time_until_it_is_unmounted),
        MOUNTED_TEST(test_present_comes_and_goes_while_the_past_stays),
        MOUNTED_TEST(test_past_may_come_first),
        MOUNTED_TEST(test_signal_ends_a_attached_mount_alone_and_the_daemon_with_all),
        MOUNTED_TEST(test_death_of_either_leaves_a_dead_mount_and_no_hang),
        MOUNTED_TEST(test_local_time_is_in_the_zone_of_the_command),
        MOUNTED_TEST(test_time_that_cannot_be_shown_is_refused_with_the_reason),
        MOUNTED_TEST(test_mounts_past_the_limit_are_refused),
        MOUNTED_TEST(test_unmounting_the_present_syncs_though_the_daemon_stays),
    };
    return RUN_TESTS(tests);
}
