/* Changes that go past the kernel, which must not answer from its caches afterwards. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/fs/views/views_rig.h"

static void test_restore_shows_at_once(void **state) {
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/changed", "before");
    put_text("d/deleted", "back");
    put_text("d/mode", "same");
    assert_sys(chmod("d/mode", 0644));
    assert_sys(symlink("before", "d/link"));
    assert_sys(mkdir(".snapshots/s", 0755));
    put_text("d/changed", "after, and longer");
    put_text("d/added", "new");
    assert_sys(unlink("d/deleted"));
    assert_sys(chmod("d/mode", 0600));
    assert_sys(chmod("d", 0700));
    assert_sys(unlink("d/link"));
    assert_sys(symlink("after", "d/link"));

    assert_string_equal(names_joined("d").text, "added changed link mode");
    assert_text("d/changed", "after, and longer");
    assert_text("d/added", "new");
    assert_errno(access("d/deleted", F_OK), ENOENT);
    assert_string_equal(link_target("d/link").text, "after");

    VARVE_OK("restore", "d", "--at", "s");
    assert_string_equal(names_joined("d").text, "changed deleted link mode");
    assert_text("d/changed", "before");
    assert_text("d/deleted", "back");
    assert_errno(access("d/added", F_OK), ENOENT);
    assert_string_equal(link_target("d/link").text, "before");
    assert_int_equal(stat_of("d/mode").st_mode & ALLPERMS, 0644);
    assert_int_equal(stat_of("d").st_mode, stat_of(".snapshots/s/d").st_mode);
}

static int open_and_cache(int dir, const char *path) {
    const int fd = assert_sys(openat(dir, path, O_RDONLY | O_CLOEXEC));
    char bytes[16];
    assert_int_equal(read(fd, bytes, sizeof bytes), strlen("secret"));
    return fd;
}

static void test_purge_leaves_nothing_readable_in_any_cache(void **state) {
    const struct mount_rig *const rig = *state;
    mounted_enter(*state, NULL);
    put_text("key", "secret");
    put_text("other", "harmless");
    assert_sys(mkdir(".snapshots/s", 0755));
    const struct path past = path_join(rig->folder.text, "past");
    assert_sys(mkdir(past.text, 0755));
    VARVE_OK("mount", rig->store.text, past.text, "-o", "at=s");
    const struct path version = path_join(".versions/key", names_joined(".versions/key").text);
    const int inside = assert_sys(open(".snapshots/s", O_PATH | O_CLOEXEC));
    const struct path copies[] = {{".snapshots/s/key"}, version, path_join(past.text, "key")};
    int held[VV_COUNT(copies)];
    for (size_t i = 0; i < VV_COUNT(copies); i++)
        held[i] = open_and_cache(AT_FDCWD, copies[i].text);
    const struct path unheld = path_join(view_of_present().text, "key");
    assert_text(unheld.text, "secret");
    const char *const dirs[] = {".", ".snapshots/s", ".versions", past.text};
    for (size_t i = 0; i < VV_COUNT(dirs); i++)
        assert_string_equal(names_joined(dirs[i]).text, "key other");

    VARVE_OK("purge", "key", "--yes");
    for (size_t i = 0; i < VV_COUNT(copies); i++) {
        assert_errno(access(copies[i].text, F_OK), ENOENT);
        assert_errno(pread(held[i], &(char){0}, 1, 0), ESTALE);
        assert_sys(close(held[i]));
    }
    assert_errno(access("key", F_OK), ENOENT);
    assert_errno(access(unheld.text, F_OK), ENOENT);
    assert_errno(faccessat(inside, "key", F_OK, 0), ENOENT);
    for (size_t i = 0; i < VV_COUNT(dirs); i++)
        assert_string_equal(names_joined(dirs[i]).text, "other");
    assert_text(".snapshots/s/other", "harmless");
    assert_sys(close(inside));
}

static void test_hole_that_may_be_mapped_has_blocks_at_once(void **state) {
    mounted_enter(*state, NULL);
    put_text("f", "");
    assert_sys(truncate("f", 1 << 20));
    assert_int_equal(stat_of("f").st_blocks, 0);
    const int fd = assert_sys(open("f", O_RDWR | O_CLOEXEC));
    assert_int_equal(stat_of("f").st_blocks, 0);
    assert_int_equal(read(fd, &(char){0}, 1), 1); /* As the first touch of a mapping does. */
    assert_true(stat_of("f").st_blocks > 0);
    assert_sys(close(fd));
}

struct crowd {
    atomic_bool stops;
    atomic_int failure;
};

static void note(struct crowd *crowd, long rc) {
    if (rc < 0 && errno != ENOENT && errno != ESTALE) crowd->failure = errno;
}

/* Keeps the kernel's locks on the directory and on pages busy. */
static void *jostle(void *argument) {
    struct crowd *const crowd = argument;
    static const char *const files[] = {"d/f", ".snapshots/s/d/f"};
    for (unsigned turn = 0; !crowd->stops; turn++) {
        const int fd = open(files[turn % VV_COUNT(files)], O_RDONLY | O_CLOEXEC);
        note(crowd, fd);
        if (fd < 0) continue;
        (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        note(crowd, read(fd, &(char){0}, 1));
        close(fd);
        note(crowd, rename("d/f", "d/g"));
        note(crowd, rename("d/g", "d/f"));
    }
    return NULL;
}

static void test_restore_and_purge_finish_in_a_busy_directory(void **state) {
    mounted_enter(*state, NULL);
    assert_sys(mkdir("d", 0755));
    put_text("d/f", "kept");
    assert_sys(mkdir(".snapshots/s", 0755));
    static struct crowd crowd;
    pthread_t threads[3];
    for (size_t i = 0; i < VV_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, jostle, &crowd), 0);
    struct command_result result = {0};
    for (int round = 0; round < 10 && result.status == 0; round++) {
        put_text("d/f", "changed");
        RUN_VARVE(&result, "restore", "d", "--at", "s");
    }
    if (result.status == 0) RUN_VARVE(&result, "purge", "d", "--yes");
    crowd.stops = true;
    for (size_t i = 0; i < VV_COUNT(threads); i++) pthread_join(threads[i], NULL);
    if (result.status != 0) test_fail("%s", result.err);
    command_result_free(&result);
    assert_int_equal(crowd.failure, 0);
    assert_errno(access(".snapshots/s/d", F_OK), ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNTED_TEST(test_restore_shows_at_once),
        MOUNTED_TEST(test_purge_leaves_nothing_readable_in_any_cache),
        MOUNTED_TEST(test_hole_that_may_be_mapped_has_blocks_at_once),
        MOUNTED_TEST(test_restore_and_purge_finish_in_a_busy_directory),
    };
    return RUN_TESTS(tests);
}
