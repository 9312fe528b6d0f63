/* varve_open on real directories. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/thread.h"
#include "tests/support/command.h"
#include "tests/support/files.h"
#include "tests/support/test.h"

static int open_store(const char *path, enum varve_open_mode mode, struct varve **db) {
    return varve_open(path, &(struct varve_options){.mode = mode}, db, &test_error);
}

static bool opens_as_new(const char *path, enum varve_open_mode mode) {
    struct varve *db = NULL;
    assert_ok(open_store(path, mode, &db));
    struct varve_status status;
    assert_ok(varve_status(db, &status, &test_error));
    assert_true(status.disk_free_bytes <= status.disk_bytes && status.disk_bytes > 0);
    assert_ok(varve_close(db, &test_error));
    return status.is_new;
}

/* `path` must lie in `folder`, none of whose names, sizes or times may change. */
static void assert_refused(const char *folder, const char *path, enum varve_open_mode mode,
                           int code) {
    const char *const *const list = ARGV("find", folder, "-printf", "%p %s %T@\n");
    struct command_result before = {0};
    struct command_result after = {0};
    struct varve *db = NULL;
    assert_int_equal(command_run(&before, list), 0);
    assert_fails_saying(open_store(path, mode, &db), code, path);
    assert_null(db);
    assert_int_equal(command_run(&after, list), 0);
    assert_string_equal(before.out, after.out);
    command_result_free(&before);
    command_result_free(&after);
}

static void test_open_makes_a_store_only_when_asked(void **state) {
    const char *const folder = *state;
    const struct path store = path_join(folder, "store");
    assert_refused(folder, store.text, VARVE_OPEN_EXISTING, -ENOENT);
    assert_refused(folder, folder, VARVE_OPEN_EXISTING, -ENOENT);
    assert_true(opens_as_new(store.text, VARVE_CREATE_NEW));
    assert_refused(folder, store.text, VARVE_CREATE_NEW, -EEXIST);
    assert_false(opens_as_new(store.text, VARVE_OPEN_OR_CREATE));
    assert_false(opens_as_new(store.text, VARVE_OPEN_EXISTING));

    const struct path empty = path_join(folder, "empty");
    assert_sys(mkdir(empty.text, 0700));
    assert_true(opens_as_new(empty.text, VARVE_OPEN_OR_CREATE));
}

static void test_open_leaves_a_foreign_directory_alone(void **state) {
    const char *const folder = *state;
    const struct path file = path_join(folder, "thesis.tex");
    file_write(file.text, slice_of_string("my only copy"));
    assert_refused(folder, folder, VARVE_OPEN_EXISTING, -ENOTEMPTY);
    assert_refused(folder, folder, VARVE_OPEN_OR_CREATE, -ENOTEMPTY);
    assert_refused(folder, folder, VARVE_CREATE_NEW, -ENOTEMPTY);
    assert_refused(folder, file.text, VARVE_OPEN_OR_CREATE, -ENOTDIR);

    assert_sys(unlink(file.text));
    assert_sys(mkdir(path_join(folder, "only a folder").text, 0700));
    assert_refused(folder, folder, VARVE_OPEN_OR_CREATE, -ENOTEMPTY);
}

static void test_open_of_a_busy_store_names_its_owner(void **state) {
    const char *const folder = *state;
    const struct varve_options options = {.mode = VARVE_CREATE_NEW, .purpose = "mounted at /x"};
    struct varve *owner = NULL;
    struct varve *second = NULL;
    assert_ok(varve_open(folder, &options, &owner, &test_error));
    assert_fails_saying(varve_open(folder, NULL, &second, &test_error), -EBUSY, "mounted at /x");
    assert_fails_saying(varve_open(folder, NULL, &second, &test_error), -EBUSY,
                        path_format("%d", getpid()).text);
    assert_ok(varve_close(owner, &test_error));
    assert_false(opens_as_new(folder, VARVE_OPEN_EXISTING));
}

static void *close_soon(void *db) {
    usleep(50 * 1000);
    vv_error err;
    return varve_close(db, &err) == 0 ? NULL : db;
}

static void test_open_can_wait_for_the_owner_to_let_go(void **state) {
    const char *const folder = *state;
    struct varve *db = NULL;
    assert_ok(open_store(folder, VARVE_CREATE_NEW, &db));
    pthread_t closer;
    assert_ok(thread_start(&closer, "closer", close_soon, db, &test_error));
    const struct varve_options patient = {.lock_wait_ms = 60 * 1000};
    assert_ok(varve_open(folder, &patient, &db, &test_error));
    void *failed = NULL;
    pthread_join(closer, &failed);
    assert_null(failed);
    assert_ok(varve_close(db, &test_error));
}

static void test_open_with_a_bad_option_makes_nothing(void **state) {
    const struct path store = path_join(*state, "store");
    const struct varve_options options = {.mode = VARVE_CREATE_NEW,
                                          .compress_level = VARVE_MAX_COMPRESS_LEVEL + 1};
    struct varve *db = NULL;
    assert_fails_saying(varve_open(store.text, &options, &db, &test_error), -EINVAL, "19");
    assert_errno(access(store.text, F_OK), ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(test_open_makes_a_store_only_when_asked),
        FOLDER_TEST(test_open_leaves_a_foreign_directory_alone),
        FOLDER_TEST(test_open_of_a_busy_store_names_its_owner),
        FOLDER_TEST(test_open_can_wait_for_the_owner_to_let_go),
        FOLDER_TEST(test_open_with_a_bad_option_makes_nothing),
    };
    return RUN_TESTS(tests);
}
