/* kill -9 of the daemon while trees are being written. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/support/mount_rig.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

enum {
    WRITERS = 2,
    FILES_PER_FOLDER = 50,
    MAX_FILE_BYTES = 400 << 10,
    WRITE_BYTES = 10240, /* As tar's. */
    POLL_US = 200,
};

struct writer {
    uint64_t seed; /* Names its folders, and decides what its files hold. */
    int root;      /* Unlike a path, it cannot come to mean the directory under a dead mount. */
    pthread_t thread;
    atomic_uint closed;
    atomic_int failure;
};

static struct path folder_name(const struct writer *w, uint32_t file) {
    return path_format("%jx-%u", (uintmax_t)w->seed, file / FILES_PER_FOLDER);
}

static struct path file_name(const struct writer *w, uint32_t file) {
    return path_format("%s/%u", folder_name(w, file).text, file);
}

static vv_slice file_content(const struct writer *w, uint32_t file, uint8_t space[MAX_FILE_BYTES]) {
    static const uint32_t limits[] = {100, 4096, 4096, 4096, 4096, 20000, 20000, MAX_FILE_BYTES};
    struct rng rng = rng_fork(&(struct rng){w->seed + file});
    const size_t len = rng_below(&rng, RNG_PICK(&rng, limits));
    memset(space, (int)file, len);
    rng_fill(&rng, space, len / 2);
    return slice_of(space, len);
}

static bool write_file(const struct writer *w, uint32_t file, vv_slice rest) {
    if (file % FILES_PER_FOLDER == 0 && mkdirat(w->root, folder_name(w, file).text, 0755) < 0)
        return false;
    const int fd =
        openat(w->root, file_name(w, file).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0) return false;
    for (ssize_t done; rest.len && (done = write(fd, rest.ptr, VV_MIN(rest.len, WRITE_BYTES))) > 0;)
        rest = slice_from(rest, (size_t)done);
    return close(fd) == 0 && rest.len == 0;
}

static void *write_until_it_fails(void *argument) {
    struct writer *const w = argument;
    uint8_t *const space = test_alloc(MAX_FILE_BYTES);
    while (write_file(w, w->closed, file_content(w, w->closed, space))) w->closed++;
    w->failure = errno ? errno : EIO;
    free(space);
    return NULL;
}

static void write_and_kill(struct mount_rig *rig, struct writer writers[WRITERS], struct rng *rng) {
    const int root = assert_sys(open(rig->mount.text, O_PATH | O_CLOEXEC));
    for (struct writer *w = writers; w < writers + WRITERS; w++) {
        w->seed = rng_next(rng);
        w->root = root;
        assert_ok(thread_start(&w->thread, "writer", write_until_it_fails, w, &test_error));
    }
    const uint32_t enough = rng_between(rng, 1, (uint32_t)test_setting("VARVE_STEPS", 1000));
    while (writers[0].closed < enough && !writers[0].failure) usleep(POLL_US);
    int early_failure = 0;
    for (size_t i = 0; i < WRITERS; i++) early_failure = VV_MAX(early_failure, writers[i].failure);
    mount_rig_kill(rig);
    for (size_t i = 0; i < WRITERS; i++) pthread_join(writers[i].thread, NULL);
    assert_sys(close(root));
    if (early_failure) test_fail("a write failed before the kill: %s", strerror(early_failure));
}

static void assert_tree_survived(const struct mount_rig *rig, const struct writer *w) {
    static uint8_t space[MAX_FILE_BYTES];
    for (uint32_t file = 0; file < w->closed; file++)
        assert_file_holds(path_join(rig->mount.text, file_name(w, file).text).text,
                          file_content(w, file, space));

    /* The file that was open may be missing or short, but holds nothing that was not written. */
    const struct path last = path_join(rig->mount.text, file_name(w, w->closed).text);
    struct stat st;
    if (stat(last.text, &st) < 0) {
        assert_int_equal(errno, ENOENT);
        return;
    }
    const vv_slice whole = file_content(w, w->closed, space);
    assert_file_holds(last.text, slice_head(whole, (size_t)st.st_size));
}

static void test_every_file_closed_before_a_kill_is_whole(void **state) {
    struct mount_rig *const rig = *state;
    struct rng rng = rng_for_test(1);
    const size_t count = WRITERS * test_setting("VARVE_ROUNDS", 6);
    struct writer *const writers = test_alloc(count * sizeof *writers);
    mount_rig_mount(rig, NULL);
    for (size_t first = 0; first < count; first += WRITERS) {
        write_and_kill(rig, &writers[first], &rng);
        mount_rig_mount(rig, NULL);
        for (size_t i = first; i < first + WRITERS; i++) assert_tree_survived(rig, &writers[i]);
    }
    mount_rig_unmount(rig);
    mount_rig_mount(rig, NULL);
    for (size_t i = 0; i < count; i++) assert_tree_survived(rig, &writers[i]);
    free(writers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_every_file_closed_before_a_kill_is_whole),
    };
    return RUN_TESTS(tests);
}
