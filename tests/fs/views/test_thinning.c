/* Moments, and what becomes of views when retention removes their time. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/fs/views/views_rig.h"

enum {
    OVER_A_SECOND_US = 1100 * 1000,
};

#ifdef IS_SANITIZED /* They hold on to what is freed. */
#define MOST_GROWTH_KIB (512 << 10)
#else
#define MOST_GROWTH_KIB (32 << 10)
#endif

static void test_snapshots_lists_the_moments_that_show_each_change(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "one");
    usleep(OVER_A_SECOND_US);
    put_text("f", "two");
    assert_sys(mkdir(".snapshots/named", 0755));
    struct names names = names_in(".snapshots");
    const size_t count = names.all.len;
    assert_true(count >= 3);
    assert_string_equal(names.all.at[count - 1], "named");
    assert_text(path_format(".snapshots/%s/f", names.all.at[count - 2]).text, "two");
    bool shows_one = false;
    for (size_t i = 0; i < count - 2; i++) {
        const struct path view = path_join(".snapshots", names.all.at[i]);
        assert_int_equal(listed_as(".snapshots", names.all.at[i]), stat_of(view.text).st_ino);
        shows_one |= strcmp(contents_joined(view.text).text, "one") == 0;
    }
    assert_true(shows_one);
    names_free(&names);

    usleep(OVER_A_SECOND_US);
    (void)stat_of(view_of_present().text); /* Browsing is no change. */
    assert_int_equal(count_names(".snapshots"), count);
}

static void test_thinned_time_leads_to_the_one_before_or_nowhere(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "too old");
    const struct path too_old = view_of_present();
    put_text("f", "kept");
    assert_sys(mkdir(".snapshots/s", 0755));
    put_text("f", "thinned");
    const struct path thinned = view_of_present();
    put_text("f", "present");
    /* So that the kernel has them cached. */
    assert_text(path_join(too_old.text, "f").text, "too old");
    assert_text(path_join(thinned.text, "f").text, "thinned");
    struct names versions = names_in(".versions/f");
    const struct path version = path_join(".versions/f", versions.all.at[2]);
    names_free(&versions);
    assert_text(version.text, "thinned");

    thin_everything(*state);
    assert_errno(access(too_old.text, F_OK), ENOENT);
    assert_true(S_ISLNK(stat_of(thinned.text).st_mode));
    assert_text(path_join(thinned.text, "f").text, "kept");
    assert_true(
        S_ISDIR(stat_of(path_join(".snapshots", link_target(thinned.text).text).text).st_mode));
    assert_errno(access(version.text, F_OK), ENOENT);
    assert_string_equal(contents_joined(".versions/f").text, "kept present");
}

static void test_listed_version_still_opens_after_thinning_has_renamed_it(void **state) {
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/f", "kept");
    const struct path name = names_joined(".versions/d/f");
    const struct path listed = path_join(".versions/d/f", name.text);
    assert_text(listed.text, "kept");
    put_text("other", "so that the snapshot is of a later time");
    assert_sys(mkdir(".snapshots/s", 0755));
    assert_sys(rename("d", "e"));
    put_text("e/f", "present");
    (void)stat_of(".versions"); /* A request that follows the release. */
    thin_everything(*state);
    assert_string_not_equal(names_joined(".versions/d/f").text, name.text);
    assert_text(listed.text, "kept");
    assert_errno(access(path_join(".versions/e/f", name.text).text, F_OK), ENOENT);
}

static void assert_reads(int fd, const char *text) {
    char got[16] = "";
    assert_sys(pread(fd, got, sizeof got - 1, 0));
    assert_string_equal(got, text);
}

static void test_open_handles_keep_their_time_until_closed(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "version");
    struct names versions = names_in(".versions/f");
    const int version =
        assert_sys(open(path_join(".versions/f", versions.all.at[0]).text, O_RDONLY));
    names_free(&versions);
    put_text("f", "file");
    const int file = assert_sys(open(path_join(view_of_present().text, "f").text, O_RDONLY));
    put_text("f", "directory");
    const struct path view = view_of_present();
    const int dir = assert_sys(open(view.text, O_RDONLY));
    put_text("f", "present");

    thin_everything(*state);
    assert_reads(version, "version");
    assert_reads(file, "file");
    assert_text(path_join(view.text, "f").text, "directory");
    assert_sys(close(version));
    assert_sys(close(file));
    assert_sys(close(dir));
    /* Releases arrive after close has returned. */
    for (int tries = 0; access(view.text, F_OK) == 0; tries++) {
        assert_true(tries < 100);
        thin_everything(*state);
    }
    assert_int_equal(errno, ENOENT);
}

static void test_view_that_has_gone_is_stale_and_no_fault(void **state) {
    struct mount_rig *const rig = *state;
    const struct path log = path_join(rig->folder.text, "log");
    const int log_fd = assert_sys(creat(log.text, 0600));
    const int our_stderr = assert_sys(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    require_fuse();
    assert_sys(dup2(log_fd, STDERR_FILENO));
    mounted_enter(rig, NULL);
    assert_sys(dup2(our_stderr, STDERR_FILENO));
    assert_sys(close(our_stderr));
    assert_sys(close(log_fd));

    put_text("cached", "old");
    put_text("unseen", "old");
    const int inside = assert_sys(open(view_of_present().text, O_PATH));
    assert_sys(close(assert_sys(openat(inside, "cached", O_RDONLY))));
    put_text("cached", "new");
    (void)stat_of(".versions"); /* A request that follows the release. */
    thin_everything(rig);
    assert_errno(openat(inside, "cached", O_RDONLY), ESTALE);
    assert_errno(openat(inside, "unseen", O_RDONLY), ESTALE);
    assert_errno(openat(inside, ".", O_RDONLY), ESTALE);
    assert_sys(close(inside));
    struct buf logged = file_read(log.text);
    assert_contains((const char *)logged.ptr, "mounted");
    assert_null(strstr((const char *)logged.ptr, "inode"));
    buf_free(&logged);
}

static long resident_kib(pid_t process) {
    struct buf statm = file_read(path_format("/proc/%d/statm", process).text);
    const long pages = strtol(strchr((const char *)statm.ptr, ' '), NULL, 10);
    buf_free(&statm);
    return pages * (getpagesize() / 1024);
}

static void test_ten_thousand_views_take_little_memory(void **state) {
    const struct mount_rig *const rig = *state;
    mounted_enter(*state, NULL);
    put_text("f", "text");
    struct timespec start;
    clock_gettime(CLOCK_REALTIME, &start);
    usleep(1000);
    (void)view_of_present();
    const long before = resident_kib(rig->daemon);
    for (int i = 0; i < 10000; i++) {
        const int64_t time = start.tv_sec * VV_NS_PER_S + start.tv_nsec + i;
        assert_text(
            path_format(".snapshots/@%ld.%09ld/f", time / VV_NS_PER_S, time % VV_NS_PER_S).text,
            "text");
    }
    const long grown = resident_kib(rig->daemon) - before;
    assert_true(grown < MOST_GROWTH_KIB);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_snapshots_lists_the_moments_that_show_each_change),
        MOUNTED_TEST(test_thinned_time_leads_to_the_one_before_or_nowhere),
        MOUNTED_TEST(test_listed_version_still_opens_after_thinning_has_renamed_it),
        MOUNTED_TEST(test_open_handles_keep_their_time_until_closed),
        MOUNTED_TEST(test_view_that_has_gone_is_stale_and_no_fault),
        MOUNTED_TEST(test_ten_thousand_views_take_little_memory),
    };
    return RUN_TESTS(tests);
}
