/* What the kernel layer adds: flags, caches and idleness, on a real mount. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "tests/fs/core/mounted.h"
#include "tests/support/command.h"

static int64_t processor_ns(pid_t process) {
    clockid_t clock;
    struct timespec used;
    assert_int_equal(clock_getcpuclockid(process, &clock), 0);
    assert_sys(clock_gettime(clock, &used));
    return used.tv_sec * VV_NS_PER_S + used.tv_nsec;
}

static void test_idle_mount_comes_to_rest(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    put_text("f", "text");
    assert_text(".snapshots/now/f", "text");
    /* Polling, or a watchdog that kept ticking, would leave no quarter of a second so quiet. */
    int64_t before;
    int tries = 0;
    do {
        assert_true(tries++ < 80);
        before = processor_ns(rig->daemon);
        usleep(250 * 1000);
    } while (processor_ns(rig->daemon) - before > 100 * VV_NS_PER_US);
}

/* How many times the daemon's threads have written, as each reply does. */
static uint64_t writes_by(pid_t process) {
    struct buf io = file_read(path_format("/proc/%d/io", process).text);
    const char *const line = strstr((char *)io.ptr, "syscw:");
    assert_non_null(line);
    const uint64_t count = strtoull(line + strlen("syscw:"), NULL, 10);
    buf_free(&io);
    return count;
}

static void test_kernel_answers_repeated_questions_itself(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    if (access("/proc/self/io", R_OK) < 0) test_cannot_run("this kernel does not count I/O");
    put_text("f", "text");
    assert_sys(symlink("f", "link"));
    const int rounds = 200;
    const uint64_t before = writes_by(rig->daemon);
    for (int i = 0; i < rounds; i++) {
        assert_sys(access("link", R_OK));
        assert_errno(access("missing", F_OK), ENOENT);
    }
    const uint64_t after_names = writes_by(rig->daemon);
    assert_in_range(after_names - before, 1, 20);

    for (int i = 0; i < rounds; i++) {
        assert_text("f", "text");
        assert_int_not_equal(listed_as(".", "f"), 0);
    }
    /* Only the two opens and the two releases. */
    assert_in_range(writes_by(rig->daemon) - after_names, 2 * rounds, 4 * rounds + 20);
}

static void test_write_costs_one_request(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    if (access("/proc/self/io", R_OK) < 0) test_cannot_run("this kernel does not count I/O");
    const int fd = assert_sys(creat("f", 0644));
    const int rounds = 200;
    const uint64_t before = writes_by(rig->daemon);
    for (int i = 0; i < rounds; i++) assert_sys(write(fd, "x", 1));
    assert_in_range(writes_by(rig->daemon) - before, rounds, rounds + 50);
    assert_sys(close(fd));
}

/* The kernel sends both as a SETATTR of nothing, and checks no permission for the first. */
static void test_stranger_clears_setuid_by_writing_but_not_by_an_empty_chown(void **state) {
    if (geteuid() != 0) test_cannot_run("it takes root");
    mounted_enter(*state, "allow_other");
    const int fd = assert_sys(creat("f", 0));
    assert_sys(fchmod(fd, 04777));
    setfsuid(STRANGER);
    (void)!fchown(fd, (uid_t)-1, (gid_t)-1);
    const mode_t after_chown = stat_of("f").st_mode;
    const ssize_t written = write(fd, "x", 1);
    setfsuid(0);
    assert_int_equal(written, 1);
    assert_int_equal(after_chown, S_IFREG | 04777);
    struct statx seen; /* Only the mode, which the kernel could answer from its cache. */
    assert_sys(statx(fd, "", AT_EMPTY_PATH, STATX_MODE, &seen));
    assert_int_equal(seen.stx_mode, S_IFREG | 0777);
    assert_sys(close(fd));
}

static void test_rename_takes_its_flags_and_refuses_others(void **state) {
    mounted_enter(*state, NULL);
    put_text("a", "A");
    put_text("b", "B");
    assert_errno(renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_NOREPLACE), EEXIST);
    assert_sys(renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_EXCHANGE));
    assert_sys(renameat2(AT_FDCWD, "a", AT_FDCWD, "c", RENAME_NOREPLACE));
    assert_errno(renameat2(AT_FDCWD, "b", AT_FDCWD, "c", RENAME_WHITEOUT | RENAME_EXCHANGE),
                 EINVAL);
    mounted_remount(*state, NULL);
    assert_text("b", "A");
    assert_text("c", "B");
}

static void test_pages_written_through_a_mapping_are_stored(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "abc");
    const int fd = assert_sys(open("f", O_RDWR));
    char *const bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(bytes != MAP_FAILED);
    assert_sys(close(fd));
    bytes[1] = 'B';
    assert_sys(munmap(bytes, 3));
    mounted_remount(*state, NULL);
    assert_text("f", "aBc");
}

static void test_stopping_keeps_the_writes_to_an_open_file(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    const int fd = assert_sys(open("f", O_CREAT | O_WRONLY | O_CLOEXEC, 0644));
    assert_sys(write(fd, "text", 4));
    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_false(is_mounted(rig->mount.text));
    (void)close(fd);
    mounted_enter(rig, NULL);
    assert_text("f", "text");
}

/* The mapping alone keeps the file open. */
static char *map_dirty_page(const char *path) {
    put_text(path, "abc");
    const int fd = assert_sys(open(path, O_RDWR | O_CLOEXEC));
    char *const bytes = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_true(bytes != MAP_FAILED);
    assert_sys(close(fd));
    assert_sys(madvise(bytes, 3, MADV_DONTFORK)); /* A child's exec would write it back. */
    bytes[1] = 'B';
    return bytes;
}

static void test_stopping_keeps_the_stores_to_a_mapping(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL);
    assert_sys(mkdir("d", 0755));
    char *const bytes = map_dirty_page("d/f");
    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_sys(munmap(bytes, 3));
    mounted_enter(rig, NULL);
    assert_text("d/f", "aBc");
}

/* A daemon that was killed while it waited for such a page could never exit. */
static void test_daemon_never_has_dirty_pages_written_for_itself(void **state) {
    mounted_enter(*state, NULL);
    char *const bytes = map_dirty_page("f");
    const int fd = assert_sys(open("f", O_RDONLY | O_CLOEXEC));
    assert_sys(futimens(fd, (struct timespec[]){{1, 0}, {1, 0}}));
    assert_int_equal(lseek(fd, 0, SEEK_HOLE), 3);
    assert_sys(mkdir(".snapshots/before", 0755));
    assert_sys(fchmod(fd, 0700));
    assert_command_ok(ARGV(varve_command, "restore", "f", "--at", "before", "--force"));
    assert_sys(mkdir(".snapshots/after", 0755));
    assert_text(".snapshots/after/f", "abc");
    assert_sys(close(fd));
    assert_sys(munmap(bytes, 3));
}

static void test_names_are_synced_under_sync_and_dirsync(void **state) {
    struct mount_rig *const rig = *state;
    static const char script[] =
        "strace -f -qq -o ../trace -e trace=fsync,fdatasync -p $0 & trap 'kill $!; wait' EXIT;"
        "while grep -q 'TracerPid:.0' /proc/$0/task/*/status; do kill -0 $!; sleep .01; done;"
        "for change in 'mkdir d' 'true >f' 'ln f g' 'ln -s f s' 'mv g h' 'rm f h s' 'rmdir d'; do "
        "n=$(wc -l <../trace); eval $change; test $(wc -l <../trace) -gt $n; done";
    static const char *const options[] = {"dirsync", "sync"};
    for (size_t i = 0; i < VV_COUNT(options); i++) {
        (i ? mounted_remount : mounted_enter)(rig, options[i]);
        assert_command_ok(ARGV("sh", "-ec", script, path_format("%d", rig->daemon).text));
    }
}

static void test_detached_daemon_leaves_the_next_mount_alone(void **state) {
    struct mount_rig *const rig = *state;
    mounted_enter(rig, NULL); /* Standing in it keeps the daemon alive. */
    assert_command_ok(ARGV("fusermount3", "-uz", rig->mount.text));
    const struct path other = path_join(rig->folder.text, "other");
    assert_command_ok(ARGV(varve_command, "mount", other.text, rig->mount.text));
    assert_sys(kill(rig->daemon, SIGTERM));
    assert_int_equal(mount_rig_wait(rig), 0);
    assert_true(is_mounted(rig->mount.text));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_idle_mount_comes_to_rest),
        MOUNTED_TEST(test_kernel_answers_repeated_questions_itself),
        MOUNTED_TEST(test_write_costs_one_request),
        MOUNTED_TEST(test_stranger_clears_setuid_by_writing_but_not_by_an_empty_chown),
        MOUNTED_TEST(test_rename_takes_its_flags_and_refuses_others),
        MOUNTED_TEST(test_pages_written_through_a_mapping_are_stored),
        MOUNTED_TEST(test_stopping_keeps_the_writes_to_an_open_file),
        MOUNTED_TEST(test_stopping_keeps_the_stores_to_a_mapping),
        MOUNTED_TEST(test_daemon_never_has_dirty_pages_written_for_itself),
        MOUNTED_TEST(test_names_are_synced_under_sync_and_dirsync),
        MOUNTED_TEST(test_detached_daemon_leaves_the_next_mount_alone),
    };
    return RUN_TESTS(tests);
}
