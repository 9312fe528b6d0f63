/* Access, modification and change times. */
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <time.h>

#include "tests/fuse/posix/shorthand.h"
#include "tests/fuse/posix/volume.h"

static const struct timespec long_ago = {1000, 123456789};

static void set_times(const char *path, struct timespec atime, struct timespec mtime) {
    assert_sys(utimensat(AT_FDCWD, path, (struct timespec[]){atime, mtime}, AT_SYMLINK_NOFOLLOW));
}

static int64_t ns_of(struct timespec time) {
    return time.tv_sec * VV_NS_PER_S + time.tv_nsec;
}

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    assert_sys(clock_gettime(clock, &now));
    return ns_of(now);
}

static void test_times_keep_nanoseconds_before_1970_and_after_2038(struct volume *v) {
    static const struct timespec early = {-2000000000, 1}, late = {15000000000, 999999999};
    static const struct timespec omit = {0, UTIME_OMIT};
    static const char *const paths[] = {"file", "dir", "link"};
    make_file("file", 0666);
    assert_sys(mkdir("dir", 0777));
    assert_sys(symlink("file", "link"));
    for (size_t i = 0; i < VV_COUNT(paths); i++) {
        set_times(paths[i], late, omit);
        set_times(paths[i], omit, early);
    }
    AROUND_REMOUNT(v) {
        for (size_t i = 0; i < VV_COUNT(paths); i++) {
            assert_same_time(stat_of(paths[i]).st_atim, late);
            assert_same_time(stat_of(paths[i]).st_mtim, early);
        }
    }
}

static void test_mtime_set_after_writing_stays(struct volume *v) {
    const int fd = open_file("f", O_WRONLY | O_CREAT);
    write_at(fd, 0, noise(CHUNK + 10));
    set_times("f", long_ago, long_ago);
    assert_sys(fsync(fd));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_same_time(stat_of("f").st_mtim, long_ago);
}

static void test_mtime_set_after_writing_to_a_mapping_stays(struct volume *v) {
    file_write("f", noise(PAGE));
    const int fd = open_file("f", O_RDWR);
    uint8_t *const bytes = map_shared(fd, PAGE);
    bytes[0]++;
    set_times("f", long_ago, long_ago);
    assert_sys(munmap(bytes, PAGE));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) assert_same_time(stat_of("f").st_mtim, long_ago);
}

static void test_mtime_is_that_of_the_write_not_of_the_close(struct volume *v) {
    const int fd = open_file("f", O_WRONLY | O_CREAT);
    write_at(fd, 0, noise(10));
    const struct stat written = stat_of_fd(fd);
    assert_sys(close(fd));
    AROUND_REMOUNT(v) {
        assert_same_time(stat_of("f").st_mtim, written.st_mtim);
        assert_same_time(stat_of("f").st_ctim, written.st_ctim);
    }
}

/* Dates a file back, and waits until a change would get a later ctime than it has. */
static struct stat age(const char *path) {
    set_times(path, long_ago, long_ago);
    const struct stat st = stat_of(path);
    while (read_clock(CLOCK_REALTIME_COARSE) <= ns_of(st.st_ctim)) usleep(1000);
    return st;
}

enum moved {
    MOVES_CTIME,
    MOVES_BOTH,
};

#define assert_moves(path, moved, call)                                                            \
    do {                                                                                           \
        const struct stat before = age(path);                                                      \
        assert_sys(call);                                                                          \
        check_moved(&before, stat_of(path), moved, #call);                                         \
    } while (0)

static void check_moved(const struct stat *before, struct stat after, enum moved moved,
                        const char *call) {
    if (ns_of(after.st_ctim) <= ns_of(before->st_ctim)) test_fail("%s leaves the ctime", call);
    if (ns_of(after.st_mtim) != ns_of(moved == MOVES_BOTH ? after.st_ctim : long_ago))
        test_fail("%s %s the mtime", call, moved == MOVES_BOTH ? "does not set" : "moves");
}

static void assert_times_survive_remount(struct volume *v, const char *path) {
    const struct stat before = stat_of(path);
    volume_remount(v);
    assert_same_time(stat_of(path).st_atim, before.st_atim);
    assert_same_time(stat_of(path).st_mtim, before.st_mtim);
    assert_same_time(stat_of(path).st_ctim, before.st_ctim);
}

static void test_change_of_content_moves_mtime_and_ctime(struct volume *v) {
    const int fd = open_file("f", O_RDWR | O_CREAT);
    const int keep = FALLOC_FL_KEEP_SIZE;
    assert_moves("f", MOVES_BOTH, close(open_file("f", O_WRONLY | O_TRUNC)));
    assert_moves("f", MOVES_BOTH, write(fd, noise(0).ptr, CHUNK));
    assert_moves("f", MOVES_BOTH, copy_file_range(fd, &(off_t){0}, fd, NULL, CHUNK, 0));
    assert_moves("f", MOVES_BOTH, ftruncate(fd, CHUNK));
    assert_moves("f", MOVES_BOTH, ftruncate(fd, CHUNK));
    assert_moves("f", MOVES_BOTH, truncate("f", CHUNK + 1));
    assert_moves("f", MOVES_BOTH, fallocate(fd, 0, 0, MIB));
    assert_moves("f", MOVES_BOTH, fallocate(fd, FALLOC_FL_PUNCH_HOLE | keep, 0, PAGE));
    assert_moves("f", MOVES_BOTH, fallocate(fd, FALLOC_FL_ZERO_RANGE, PAGE, PAGE));
    assert_sys(close(fd));
    assert_times_survive_remount(v, "f");
}

static void test_writing_to_a_mapping_moves_mtime(struct volume *v) {
    file_write("f", noise(PAGE));
    const struct stat before = age("f");
    const int fd = open_file("f", O_RDWR);
    uint8_t *const bytes = map_shared(fd, PAGE);
    bytes[0]++;
    assert_sys(msync(bytes, PAGE, MS_SYNC));
    assert_sys(munmap(bytes, PAGE));
    assert_sys(close(fd));
    AROUND_REMOUNT(v) check_moved(&before, stat_of("f"), MOVES_BOTH, "a store to a mapping");
}

static void test_change_of_attributes_moves_ctime_alone(struct volume *v) {
    make_file("f", 0666);
    assert_moves("f", MOVES_CTIME, chmod("f", 0600));
    assert_moves("f", MOVES_CTIME, chown("f", 1, 1));
    assert_moves("f", MOVES_CTIME, link("f", "g"));
    assert_moves("f", MOVES_CTIME, rename("g", "h"));
    assert_moves("f", MOVES_CTIME, unlink("h"));
    assert_moves("f", MOVES_CTIME, setxattr("f", "user.a", "", 0, 0));
    assert_moves("f", MOVES_CTIME, removexattr("f", "user.a"));
    assert_times_survive_remount(v, "f");
}

static void test_change_of_names_moves_the_directorys_times(struct volume *v) {
    assert_moves(".", MOVES_BOTH, mkdir("d", 0777));
    assert_moves("d", MOVES_BOTH, mkfifo("d/f", 0666));
    assert_moves("d", MOVES_BOTH, link("d/f", "d/g"));
    assert_moves("d", MOVES_BOTH, rename("d/g", "g"));
    assert_moves("d", MOVES_BOTH, rename("g", "d/g"));
    assert_moves("d", MOVES_BOTH, unlink("d/g"));
    assert_times_survive_remount(v, "d");
}

static void test_synthetic_directories_hold_still(struct volume *v) {
    assert_sys(mkdir(".snapshots/then", 0777));
    assert_times_survive_remount(v, ".snapshots");
    assert_times_survive_remount(v, ".snapshots/then");
}

static void test_reading_never_writes(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    file_write("d/f", noise(MIB));
    set_times("d/f", long_ago, long_ago);
    volume_remount(v);
    const off_t before = volume_store_bytes(v);
    assert_file_holds("d/f", noise(MIB));
    assert_int_not_equal(listed_as("d", "f"), 0);
    assert_int_equal(listxattr("d/f", NULL, 0), 0);
    assert_sys(close(open_file("d/f", O_RDWR)));
    assert_int_equal(volume_store_bytes(v), before);
    AROUND_REMOUNT(v) assert_same_time(stat_of("d/f").st_atim, long_ago);
}

static struct statx statx_of(const char *path) {
    struct statx found;
    assert_sys(statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_ALL, &found));
    return found;
}

/* FUSE has statx from Linux 6.6 on. Before that, a birth time is unclaimed and zero. */
static struct statx_timestamp birth_of(const char *path) {
    struct utsname system;
    assert_sys(uname(&system));
    const struct statx found = statx_of(path);
    if (!(found.stx_mask & STATX_BTIME)) {
        if (strverscmp(system.release, "6.6") >= 0) test_fail("%s has no birth time", path);
        assert_same_time(found.stx_btime, (struct statx_timestamp){0});
    }
    return found.stx_btime;
}

static void test_birth_time_outlasts_every_change(struct volume *v) {
    assert_sys(mknod("device", S_IFCHR, makedev(300, 70000)));
    make_file("f", 0666);
    const struct statx_timestamp birth = birth_of("f");
    if (statx_of("f").stx_mask & STATX_BTIME) assert_same_time(birth, stat_of("f").st_ctim);
    put_text("f", "content");
    assert_sys(rename("f", "g"));
    AROUND_REMOUNT(v) assert_same_time(birth_of("g"), birth);
    static const time_t set_times[] = {0, INT32_MAX};
    for (size_t i = 0; i < VV_COUNT(set_times); i++) {
        const struct timespec both[] = {{set_times[i], 1}, {set_times[i], 2}};
        assert_sys(utimensat(AT_FDCWD, "g", both, 0));
        assert_sys(setxattr("g", "user.a", "", 0, 0));
        volume_remount(v);
        const struct statx found = statx_of("g");
        assert_same_time(found.stx_btime, birth);
        assert_same_time(found.stx_atime, both[0]);
        assert_same_time(found.stx_mtime, both[1]);
        assert_int_equal(found.stx_mode, S_IFREG | 0666);
        assert_int_equal(found.stx_size, strlen("content"));
    }
    assert_int_equal(statx_of("device").stx_rdev_major, 300);
    assert_int_equal(statx_of("device").stx_rdev_minor, 70000);
}

static void test_birth_time_is_the_same_in_the_past_and_after_a_restore(struct volume *v) {
    assert_sys(mkdir("d", 0777));
    put_text("d/f", "old");
    assert_sys(utimensat(AT_FDCWD, "d/f", NULL, 0));
    const struct statx_timestamp dir = birth_of("d");
    const struct statx_timestamp file = birth_of("d/f");
    assert_sys(mkdir(".snapshots/then", 0777));
    tree_remove("d");
    assert_command_ok(ARGV(varve_command, "restore", "d", "--at", "then"));
    AROUND_REMOUNT(v) {
        assert_same_time(birth_of(".snapshots/then/d/f"), file);
        assert_same_time(birth_of("d/f"), file);
        assert_same_time(birth_of("d"), dir);
        assert_false(statx_of(".snapshots").stx_mask & STATX_BTIME);
        assert_true(S_ISDIR(statx_of(".tables").stx_mode));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH(test_birth_time_outlasts_every_change),
        ON_VARVE(test_birth_time_is_the_same_in_the_past_and_after_a_restore),
        ON_BOTH(test_times_keep_nanoseconds_before_1970_and_after_2038),
        ON_BOTH(test_mtime_set_after_writing_stays),
        ON_BOTH(test_mtime_set_after_writing_to_a_mapping_stays),
        ON_BOTH(test_mtime_is_that_of_the_write_not_of_the_close),
        ON_BOTH(test_change_of_content_moves_mtime_and_ctime),
        ON_BOTH(test_writing_to_a_mapping_moves_mtime),
        ON_BOTH(test_change_of_attributes_moves_ctime_alone),
        ON_BOTH(test_change_of_names_moves_the_directorys_times),
        ON_VARVE(test_synthetic_directories_hold_still),
        ON_VARVE(test_reading_never_writes),
    };
    return RUN_TESTS(tests);
}
