/* A disk that takes writes into its cache, but whose syncs do not return. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/fs/views/shim.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

enum {
    PROMISED_MS = 5000,
    WATCHED_MS = 1000,
    STEP_MS = 10,
};

/* Makes one kind of change, again and again, in a directory of its own. */
struct changer {
    bool (*change)(const struct changer *c);
    int dir;
    int file; /* "file" in it. */
    pthread_t thread;
    atomic_uint done;
    atomic_bool is_stopping;
};

static bool make_directory(const struct changer *c) {
    return mkdirat(c->dir, path_format("%u", c->done).text, 0755) == 0;
}

static bool rename_file(const struct changer *c) {
    const char *const names[] = {"file", "renamed"};
    return renameat(c->dir, names[c->done % 2], c->dir, names[(c->done + 1) % 2]) == 0;
}

static bool change_mode(const struct changer *c) {
    return fchmod(c->file, c->done % 2 ? 0600 : 0644) == 0;
}

static bool append(const struct changer *c) {
    return write(c->file, "x", 1) == 1;
}

static bool append_and_close(const struct changer *c) {
    return append(c) && close(fcntl(c->file, F_DUPFD_CLOEXEC, 0)) == 0;
}

static void *keep_changing(void *argument) {
    struct changer *const c = argument;
    for (; !c->is_stopping; thread_sleep_ms(STEP_MS)) {
        if (!c->change(c)) return NULL;
        c->done++;
    }
    return c;
}

static unsigned count_done(const struct changer *changers, size_t count) {
    unsigned sum = 0;
    for (size_t i = 0; i < count; i++) sum += changers[i].done;
    return sum;
}

static void assert_changes_wait(struct mount_rig *rig, struct changer *changers, size_t count) {
    struct shim *const shim = shim_start(rig);
    mount_rig_mount(rig, NULL);
    for (struct changer *c = changers; c < changers + count; c++) {
        const struct path dir = path_format("%s/%td", rig->mount.text, c - changers);
        assert_sys(mkdir(dir.text, 0755));
        c->dir = assert_sys(open(dir.text, O_RDONLY | O_CLOEXEC));
        c->file = assert_sys(openat(c->dir, "file", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
        assert_sys(fsync(c->file));
    }
    for (struct changer *c = changers; c < changers + count; c++)
        assert_ok(thread_start(&c->thread, "changer", keep_changing, c, &test_error));
    thread_sleep_ms(WATCHED_MS);
    shim->stalls_syncs = true;
    thread_sleep_ms(PROMISED_MS);
    const unsigned in_time = count_done(changers, count);
    thread_sleep_ms(WATCHED_MS);
    const unsigned too_late = count_done(changers, count) - in_time;
    shim->stalls_syncs = false;

    bool have_succeeded = true;
    for (struct changer *c = changers; c < changers + count; c++) {
        void *outcome = NULL;
        c->is_stopping = true;
        pthread_join(c->thread, &outcome);
        have_succeeded &= outcome && close(c->file) == 0 && close(c->dir) == 0;
    }
    shim_stop(shim);
    assert_true(have_succeeded && in_time > 0);
    assert_int_equal(too_late, 0);
}

static void test_changes_wait_before_five_seconds_of_them_are_unsynced(void **state) {
    struct changer changers[] = {{.change = make_directory},
                                 {.change = rename_file},
                                 {.change = change_mode},
                                 {.change = append_and_close}};
    assert_changes_wait(*state, changers, VV_COUNT(changers));
}

static void test_writes_to_a_file_that_stays_open_wait_too(void **state) {
    assert_changes_wait(*state, &(struct changer){.change = append}, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MOUNT_TEST(test_changes_wait_before_five_seconds_of_them_are_unsynced),
        MOUNT_TEST(test_writes_to_a_file_that_stays_open_wait_too),
    };
    return RUN_TESTS(tests);
}
