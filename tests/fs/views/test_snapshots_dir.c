/* .snapshots, on a real mount. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/thread.h"
#include "fs/core/fs.h"
#include "fs/views/time_text.h"
#include "tests/fs/core/mounted.h"
#include "tests/support/command.h"

enum {
    OVER_A_SECOND_US = 1100 * 1000,
};

static struct path spelled(const char *between_date, const char *before_clock,
                           const char *between_clock, const char *end, time_t seconds) {
    struct tm t;
    gmtime_r(&seconds, &t);
    return path_format(".snapshots/%d%s%02d%s%02d%s%02d%s%02d%s%02d%s", t.tm_year + 1900,
                       between_date, t.tm_mon + 1, between_date, t.tm_mday, before_clock, t.tm_hour,
                       between_clock, t.tm_min, between_clock, t.tm_sec, end);
}

static struct path view_of_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return path_format(".snapshots/@%ld.%09ld", now.tv_sec, now.tv_nsec);
}

static struct path target_of(const char *link) {
    struct path target = {{0}};
    assert_sys(readlink(link, target.text, sizeof target.text - 1));
    return target;
}

static void test_every_spelling_opens_the_same_moment(void **state) {
    assert_sys(setenv("TZ", "UTC-2", 1)); /* The daemon's zone, two hours ahead. */
    mounted_enter(*state, NULL);
    put_text("f", "then");
    usleep(OVER_A_SECOND_US);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const time_t then = now.tv_sec;
    put_text("f", "since");

    const struct path views[] = {
        path_format(".snapshots/@%ld", then), spelled("-", "T", "-", ".000000000Z", then),
        spelled("-", "T", ":", "+01:00", then + 3600), spelled("", "T", "", "Z", then),
        spelled("-", " ", ":", "", then + 7200)};
    for (size_t i = 0; i < VV_COUNT(views); i++)
        assert_text(path_join(views[i].text, "f").text, "then");
    assert_text(".snapshots/0s-ago/f", "since");
    assert_true(S_ISDIR(stat_of(".snapshots/1s-ago/").st_mode));
}

static void test_time_outside_the_store_is_missing_until_it_comes(void **state) {
    mounted_enter(*state, NULL);
    static const char *const names[] = {"@0",         "@1",         "yesterday", "1w-ago",
                                        "2261-01-01", "2026-02-30", "never-made"};
    for (size_t i = 0; i < VV_COUNT(names); i++)
        assert_errno(access(path_join(".snapshots", names[i]).text, F_OK), ENOENT);
    const struct path soon = path_format(".snapshots/@%ld", time(NULL) + 2);
    assert_errno(access(soon.text, F_OK), ENOENT);
    usleep(2 * OVER_A_SECOND_US);
    assert_sys(access(soon.text, F_OK));
}

static void test_now_and_snapshots_hold_the_writes_to_an_open_file(void **state) {
    mounted_enter(*state, NULL);
    const int fd = assert_sys(open("f", O_CREAT | O_WRONLY, 0644));
    assert_sys(write(fd, "one", 3));
    assert_text(".snapshots/now/f", "one");
    assert_sys(write(fd, " two", 4));
    assert_sys(mkdir(".snapshots/s", 0755));
    assert_sys(write(fd, " three", 6));
    assert_sys(close(fd));
    assert_text(".snapshots/s/f", "one two");
}

static void *read_now(void *out) {
    return readlink(".snapshots/now", out, PATH_MAX - 1) > 0 ? out : NULL;
}

static void test_relative_name_stays_for_a_process_until_it_is_left_unused(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "first");
    const struct path first = target_of(".snapshots/now");
    assert_int_equal(strlen(first.text), TIME_TEXT_SIZE - 1);
    put_text("f", "second");

    pthread_t sibling;
    struct path siblings = {{0}};
    assert_int_equal(pthread_create(&sibling, NULL, read_now, siblings.text), 0);
    pthread_join(sibling, NULL);
    assert_string_equal(siblings.text, first.text);

    struct command_result other = {0};
    for (const int64_t end = thread_now_ns() + 3 * VV_NS_PER_S / 2; thread_now_ns() < end;) {
        assert_text(".snapshots/now/f", "first");
        assert_int_equal(command_run(&other, ARGV("cat", ".snapshots/now/f")), 0);
        assert_string_equal(other.out, "second");
    }
    command_result_free(&other);
    usleep(OVER_A_SECOND_US);
    assert_text(".snapshots/now/f", "second");
}

static void test_snapshots_are_made_listed_and_deleted(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    put_text("f", "kept");
    assert_sys(mkdir(".snapshots/s", 0755));
    assert_errno(mkdir(".snapshots/s", 0755), EEXIST);
    assert_errno(mkdir(".snapshots/2261-01-01", 0755), EINVAL);
    assert_errno(rmdir(view_of_now().text), EROFS);
    put_text("f", "changed");
    mounted_remount(rig, NULL);
    assert_int_equal(listed_as(".snapshots", "s"), stat_of(".snapshots/s").st_ino);
    assert_text(".snapshots/s/f", "kept");

    assert_sys(rmdir(".snapshots/s"));
    assert_int_equal(listed_as(".snapshots", "s"), 0);
    assert_errno(access(".snapshots/s", F_OK), ENOENT);
    assert_sys(mkdir(".snapshots/s", 0755));
    assert_text(".snapshots/s/f", "changed");
}

static void test_snapshots_that_the_command_changes_show_at_once(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    static const char *const texts[] = {"one", "two"};
    for (size_t i = 0; i < VV_COUNT(texts); i++) {
        assert_errno(access(".snapshots/s", F_OK), ENOENT);
        assert_int_equal(listed_as(".snapshots", "s"), 0);
        put_text("f", texts[i]);
        assert_command_ok(ARGV(varve_command, "snapshot", "create", rig->mount.text, "s"));
        assert_int_not_equal(listed_as(".snapshots", "s"), 0);
        assert_text(".snapshots/s/f", texts[i]);
        assert_command_ok(ARGV(varve_command, "snapshot", "delete", rig->mount.text, "s"));
    }
}

static void test_long_list_of_snapshots_can_be_deleted_while_it_is_read(void **state) {
    mounted_enter(*state, NULL);
    for (int i = 0; i < 150; i++)
        assert_sys(mkdir(path_format(".snapshots/s%0250d", i).text, 0755));
    DIR *const listing = opendir(".snapshots");
    assert_non_null(listing);
    int deleted = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        deleted += unlinkat(dirfd(listing), entry->d_name, AT_REMOVEDIR) == 0;
    assert_sys(closedir(listing));
    assert_int_equal(deleted, 150);
}

static void test_past_refuses_every_change(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "text");
    assert_sys(mkdir("d", 0755));
    assert_errno(creat(".snapshots/file", 0644), EROFS);
    assert_errno(chmod(".snapshots", 0755), EROFS);
    assert_errno(rmdir(".snapshots"), EPERM);
    assert_errno(rename(".snapshots", "moved"), EPERM);

    assert_sys(chdir(view_of_now().text));
    assert_errno(open("f", O_WRONLY), EROFS);
    assert_errno(open("f", O_RDONLY | O_TRUNC), EROFS);
    assert_errno(creat("new", 0644), EROFS);
    assert_errno(truncate("f", 0), EROFS);
    assert_errno(chmod("f", 0600), EROFS);
    assert_errno(utimensat(AT_FDCWD, "f", NULL, 0), EROFS);
    assert_errno(unlink("f"), EROFS);
    assert_errno(mkdir("new", 0755), EROFS);
    assert_errno(rmdir("d"), EROFS);
    assert_errno(mkfifo("new", 0644), EROFS);
    assert_errno(symlink("f", "new"), EROFS);
    assert_errno(rename("f", "../../new"), EROFS);
    assert_errno(rename("../../f", "new"), EROFS);
    assert_errno(link("../../f", "new"), EROFS);
    assert_errno(link("f", "../../new"), EXDEV);
    assert_text("f", "text");
}

static void test_reserved_name_is_unlisted_and_ordinary_elsewhere(void **state) {
    mounted_enter(*state, NULL);
    assert_true(S_ISDIR(stat_of(".snapshots").st_mode));
    assert_int_equal(listed_as(".", ".snapshots"), 0);
    assert_sys(mkdir("d", 0755));
    put_text("d/.snapshots", "ordinary");
    assert_text(".snapshots/now/d/.snapshots", "ordinary");
    assert_errno(access(".snapshots/now/.snapshots", F_OK), ENOENT);
}

static void test_each_view_has_inode_numbers_of_its_own_that_last(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "text");
    assert_sys(link("f", "g"));
    const struct path view = view_of_now();
    const struct path file = path_join(view.text, "f");
    const ino_t number = stat_of(file.text).st_ino;
    assert_int_not_equal(number, stat_of("f").st_ino);
    assert_int_not_equal(number, stat_of(".snapshots/now/f").st_ino);

    mounted_remount(*state, NULL);
    assert_int_not_equal(number, stat_of(".snapshots/now/f").st_ino);
    assert_int_equal(stat_of(file.text).st_ino, number);
    assert_int_equal(listed_as(view.text, "g"), number);
    assert_int_equal(listed_as(view.text, ".."), stat_of(".snapshots").st_ino);
}

static void require_root(void) {
    if (geteuid() != 0) test_cannot_run("it takes root");
}

/* Returns 0 or the errno. */
static int open_as_stranger(int dir_fd, const char *path) {
    setfsuid(STRANGER);
    const int fd = openat(dir_fd, path, O_RDONLY);
    const int failure = fd < 0 ? errno : close(fd);
    setfsuid(0);
    return failure;
}

static void test_handle_of_a_directory_in_an_unlisted_view_finds_its_path(void **state) {
    require_root();
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/f", "then");
    const struct path dir = path_join(view_of_now().text, "d");
    struct file_handle *const handle = test_alloc(sizeof *handle + MAX_HANDLE_SZ);
    handle->handle_bytes = MAX_HANDLE_SZ;
    assert_sys(name_to_handle_at(AT_FDCWD, dir.text, handle, &(int){0}, 0));
    put_text("d/f", "since");

    mounted_remount(*state, NULL);
    assert_int_not_equal(listed_as(".", "d"), 0); /* Now the kernel has the listing cached. */
    const int fd = assert_sys(open_by_handle_at(AT_FDCWD, handle, O_RDONLY));
    free(handle);
    const struct path opened = path_format("/proc/self/fd/%d", fd);
    assert_contains(target_of(opened.text).text, dir.text);
    assert_text(path_join(opened.text, "f").text, "then");
    assert_sys(close(fd));
    assert_int_equal(listed_as(".", ".snapshots"), 0);
}

static void test_past_is_closed_to_other_users(void **state) {
    require_root();
    mounted_enter(*state, "allow_other");
    put_text("f", "text");
    assert_sys(chmod("f", 0644));
    const struct path view = view_of_now();
    assert_text(path_join(view.text, "f").text, "text"); /* Now the kernel has it cached. */
    const int inside = assert_sys(open(view.text, O_PATH));

    assert_int_equal(open_as_stranger(AT_FDCWD, "f"), 0);
    assert_int_equal(open_as_stranger(AT_FDCWD, ".snapshots"), EACCES);
    assert_int_equal(open_as_stranger(AT_FDCWD, path_join(view.text, "f").text), EACCES);
    assert_int_equal(open_as_stranger(inside, "f"), EACCES);
    assert_int_equal(open_as_stranger(inside, "."), EACCES);
    assert_sys(close(inside));
}

static void test_past_hides_setuid_bits_and_devices_that_would_take_effect(void **state) {
    require_root();
    mounted_enter(*state, "suid,dev");
    put_text("program", "");
    assert_sys(chmod("program", 06755));
    const struct vfs_cap_data capabilities = {.magic_etc = htole32(VFS_CAP_REVISION_2)};
    assert_sys(setxattr("program", FS_CAPABILITY_NAME, &capabilities, sizeof capabilities, 0));
    assert_sys(mknod("null", S_IFCHR | 0666, makedev(1, 3)));
    assert_sys(mkdir(".snapshots/s", 0755));
    assert_int_equal(stat_of("program").st_mode & ALLPERMS, 06755);
    assert_int_equal(stat_of(".snapshots/s/program").st_mode & ALLPERMS, 0755);
    assert_errno(getxattr(".snapshots/s/program", FS_CAPABILITY_NAME, NULL, 0), ENODATA);
    assert_int_equal(listxattr(".snapshots/s/program", NULL, 0), 0);
    assert_int_equal(stat_of("null").st_rdev, makedev(1, 3));
    assert_int_equal(stat_of(".snapshots/s/null").st_rdev, 0);

    mounted_remount(*state, "suid,dev,nosuid,nodev");
    assert_int_equal(stat_of(".snapshots/s/program").st_mode & ALLPERMS, 06755);
    assert_int_equal(stat_of(".snapshots/s/null").st_rdev, makedev(1, 3));
    assert_sys(getxattr(".snapshots/s/program", FS_CAPABILITY_NAME, NULL, 0));
    struct statvfs mount;
    assert_sys(statvfs(".", &mount));
    assert_int_equal(mount.f_flag & (ST_NOSUID | ST_NODEV), ST_NOSUID | ST_NODEV);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_every_spelling_opens_the_same_moment),
        MOUNTED_TEST(test_time_outside_the_store_is_missing_until_it_comes),
        MOUNTED_TEST(test_now_and_snapshots_hold_the_writes_to_an_open_file),
        MOUNTED_TEST(test_relative_name_stays_for_a_process_until_it_is_left_unused),
        MOUNTED_TEST(test_snapshots_are_made_listed_and_deleted),
        MOUNTED_TEST(test_snapshots_that_the_command_changes_show_at_once),
        MOUNTED_TEST(test_long_list_of_snapshots_can_be_deleted_while_it_is_read),
        MOUNTED_TEST(test_past_refuses_every_change),
        MOUNTED_TEST(test_reserved_name_is_unlisted_and_ordinary_elsewhere),
        MOUNTED_TEST(test_each_view_has_inode_numbers_of_its_own_that_last),
        MOUNTED_TEST(test_handle_of_a_directory_in_an_unlisted_view_finds_its_path),
        MOUNTED_TEST(test_past_is_closed_to_other_users),
        MOUNTED_TEST(test_past_hides_setuid_bits_and_devices_that_would_take_effect),
    };
    return RUN_TESTS(tests);
}
