/* The storage interface. The in-memory disk must answer as the local one does, or the tests that
 * run on it would prove nothing. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/env/descriptors.h"
#include "base/env/dir_lock.h"
#include "base/env/local.h"
#include "base/env/mount_table.h"
#include "base/thread.h"
#include "tests/support/command.h"
#include "tests/support/files.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

static struct env *open_local(const char *folder) {
    struct env *env = NULL;
    assert_ok(env_local_open(folder, false, 0, &env, &test_error));
    return env;
}

static void create_with(struct env *env, const char *name, const char *content) {
    struct env_file *file = NULL;
    assert_ok(env->ops->create(env, name, &file, &test_error));
    assert_ok(env->ops->append(file, slice_of_string(content), &test_error));
    env->ops->close(file);
}

static void assert_reads(struct env_file *file, uint64_t offset, const char *wanted) {
    char got[32] = "";
    assert_ok(file->env->ops->read(file, offset, got, strlen(wanted), &test_error));
    assert_string_equal(got, wanted);
}

static int add_sizes(void *context, const char *name, uint64_t size, vv_error *err) {
    (void)name, (void)err;
    *(uint64_t *)context += size;
    return 0;
}

static uint64_t listed_bytes(struct env *env) {
    uint64_t bytes = 0;
    assert_ok(env->ops->list(env, add_sizes, &bytes, &test_error));
    return bytes;
}

static void check_interface(struct env *env) {
    const struct env_ops *const ops = env->ops;
    struct env_file *file = NULL;
    uint64_t size = 0;
    assert_fails_saying(ops->open(env, "notes", &file, &size, &test_error), -ENOENT, "notes");
    assert_ok(ops->create(env, "notes", &file, &test_error));
    assert_ok(ops->append(file, slice_of_string("one "), &test_error));
    assert_reads(file, 1, "ne");
    assert_ok(ops->append(file, slice_of_string("two"), &test_error));
    assert_reads(file, 0, "one two");
    char beyond[2];
    assert_fails_saying(ops->read(file, 6, beyond, sizeof beyond, &test_error), -EBADMSG, "notes");
    ops->close(file);
    assert_fails(ops->create(env, "notes", &file, &test_error), -EEXIST);

    assert_ok(ops->replace(env, "notes", slice_of_string("three"), &test_error));
    assert_ok(ops->replace(env, "new", slice_of_string("4"), &test_error));
    assert_ok(ops->open(env, "notes", &file, &size, &test_error));
    assert_int_equal(size, 5);
    assert_reads(file, 0, "three");
    assert_ok(ops->sync(file, &test_error));
    ops->close(file);

    assert_int_equal(listed_bytes(env), 6);
    assert_ok(ops->remove(env, "notes", &test_error));
    assert_ok(ops->remove(env, "notes", &test_error));
    assert_ok(ops->sync_names(env, &test_error));
    assert_int_equal(listed_bytes(env), 1);
}

static void test_local_env_keeps_to_the_interface(void **state) {
    struct env *const env = open_local(*state);
    check_interface(env);
    env->ops->destroy(env);
}

static void test_mem_env_keeps_to_the_interface(void **state) {
    check_interface(*state);
}

static void test_mem_env_loses_what_was_not_synced(void **state) {
    struct env *const env = *state;
    struct env_file *file = NULL;
    assert_ok(env->ops->create(env, "kept", &file, &test_error));
    assert_ok(env->ops->append(file, slice_of_string("synced"), &test_error));
    assert_ok(env->ops->sync(file, &test_error));
    assert_ok(env->ops->sync_names(env, &test_error));
    assert_ok(env->ops->append(file, slice_of_string(", not synced"), &test_error));
    env->ops->close(file);
    create_with(env, "nameless", "x");
    assert_ok(env->ops->remove(env, "kept", &test_error));
    mem_env_reboot(env, MEM_LOSE_ALL);
    assert_non_null(mem_env_content(env, "kept"));
    assert_slice_equal(buf_slice(mem_env_content(env, "kept")), slice_of_string("synced"));
    assert_null(mem_env_content(env, "nameless"));
}

static void test_local_env_reads_more_files_than_it_has_descriptors(void **state) {
    static struct env_file *files[3 * DESCRIPTORS_MAX_IDLE];
    struct rlimit usual;
    assert_sys(getrlimit(RLIMIT_NOFILE, &usual));
    const struct rlimit tight = {DESCRIPTORS_MAX_IDLE + 32, usual.rlim_max};
    assert_sys(setrlimit(RLIMIT_NOFILE, &tight));

    struct env *const env = open_local(*state);
    for (size_t i = 0; i < VV_COUNT(files); i++) {
        const struct path name = path_format("%zu", i);
        uint64_t size = 0;
        create_with(env, name.text, name.text);
        assert_ok(env->ops->open(env, name.text, &files[i], &size, &test_error));
    }
    for (size_t i = 0; i < 2 * VV_COUNT(files); i++)
        assert_reads(files[i % VV_COUNT(files)], 0, path_format("%zu", i % VV_COUNT(files)).text);
    for (size_t i = 0; i < VV_COUNT(files); i++) env->ops->close(files[i]);
    env->ops->destroy(env);
    assert_sys(setrlimit(RLIMIT_NOFILE, &usual));
}

static void test_local_env_clears_drafts_only_once_it_is_claimed(void **state) {
    const struct path temp_file = path_join(*state, "varve.draft.store");
    const struct path note = path_join(*state, DIR_LOCK_NOTE);
    file_write(temp_file.text, slice_of_string("half written"));
    struct env *const env = open_local(*state);
    assert_sys(access(temp_file.text, F_OK));
    assert_errno(access(note.text, F_OK), ENOENT);
    assert_int_equal(listed_bytes(env), 0);
    assert_ok(env_local_take_ownership(env, NULL, &test_error));
    assert_errno(access(temp_file.text, F_OK), ENOENT);
    assert_sys(access(note.text, F_OK));
    assert_int_equal(listed_bytes(env), 0);
    env->ops->destroy(env);
    assert_errno(access(note.text, F_OK), ENOENT);
}

/* Returns once a child process owns the folder. */
static pid_t start_owner(const char *folder) {
    const pid_t owner = assert_sys(fork());
    if (owner == 0) {
        struct env *env = NULL;
        if (env_local_open(folder, false, 0, &env, &test_error) == 0)
            (void)env_local_take_ownership(env, "sitting still", &test_error);
        (void)raise(SIGSTOP);
        _exit(0);
    }
    assert_sys(waitpid(owner, NULL, WUNTRACED));
    return owner;
}

static void test_lock_names_its_owner_and_goes_when_that_is_killed(void **state) {
    enum {
        WAIT_MS = 50
    };
    const pid_t owner = start_owner(*state);
    struct env *env = NULL;
    const int64_t start = thread_now_ns();
    const int rc = env_local_open(*state, false, WAIT_MS, &env, &test_error);
    const int64_t waited_ns = thread_now_ns() - start;
    assert_sys(kill(owner, SIGKILL));
    assert_int_equal(command_wait(owner), COMMAND_SIGNALLED + SIGKILL);

    assert_fails_saying(rc, -EBUSY, path_format("process %d, sitting still", owner).text);
    assert_true(waited_ns >= WAIT_MS * VV_NS_PER_MS);
    env = open_local(*state);
    env->ops->destroy(env);
}

static void test_options_tell_whether_a_share_keeps_locks_from_its_server(void **state) {
    (void)state;
    assert_true(mount_table_options_keep_locks_local("rw,vers=3,nolock,local_lock=all,addr=::1\n"));
    assert_true(mount_table_options_keep_locks_local("rw,vers=4.2,local_lock=posix\n"));
    assert_true(mount_table_options_keep_locks_local("rw,vers=3.1.1,nobrl,actimeo=1\n"));
    assert_false(mount_table_options_keep_locks_local("rw,vers=4.2,local_lock=none\n"));
    assert_false(mount_table_options_keep_locks_local("rw,username=nolock,local_lock=flock\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FOLDER_TEST(test_local_env_keeps_to_the_interface),
        MEM_ENV_TEST(test_mem_env_keeps_to_the_interface),
        MEM_ENV_TEST(test_mem_env_loses_what_was_not_synced),
        FOLDER_TEST(test_local_env_reads_more_files_than_it_has_descriptors),
        FOLDER_TEST(test_local_env_clears_drafts_only_once_it_is_claimed),
        FOLDER_TEST(test_lock_names_its_owner_and_goes_when_that_is_killed),
        cmocka_unit_test(test_options_tell_whether_a_share_keeps_locks_from_its_server),
    };
    return RUN_TESTS(tests);
}
