/* How commands come by an encrypted store's secret. tests/table/test_encryption.c has the
 * encryption itself.
 */
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/cli.h"

#define PASSPHRASE "correct horse"

enum {
    PATIENCE_MS = 60 * 1000,
    NOBODY = 65534,
};

/* Types each answer at its prompt. Returns the program's status, and all that it showed. */
static int converse(const char *const argv[], const char *const answers[], struct buf *screen) {
    int terminal = -1;
    const pid_t child = assert_sys(forkpty(&terminal, NULL, NULL, NULL));
    if (child == 0) {
        execv(argv[0], (char *const *)(uintptr_t)argv); /* NOLINT(performance-no-int-to-ptr) */
        _exit(127);
    }
    buf_clear(screen);
    char piece[256];
    ssize_t got = 0;
    while (poll(&(struct pollfd){terminal, POLLIN, 0}, 1, PATIENCE_MS) > 0 &&
           (got = read(terminal, piece, sizeof piece)) > 0) {
        buf_put(screen, slice_of(piece, (size_t)got));
        if (*answers && screen->len >= 2 && memcmp(screen->ptr + screen->len - 2, ": ", 2) == 0) {
            assert_sys(dprintf(terminal, "%s\n", *answers++));
        }
    }
    buf_put_u8(screen, '\0');
    const int status = command_wait(child);
    close(terminal);
    assert_null(*answers);
    return status;
}

static void test_typed_passphrase_is_not_shown_and_equals_a_key_file(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    struct buf screen = {0};
    const char *const *const init = VARVE("init", "store", "--encrypt");
    assert_int_equal(converse(init, ARGV(PASSPHRASE, "correct hose"), &screen), CLI_FAILED);
    assert_contains((const char *)screen.ptr, "differ");
    assert_errno(access("store", F_OK), ENOENT);
    assert_int_equal(converse(init, ARGV(PASSPHRASE, PASSPHRASE), &screen), 0);
    assert_null(strstr((const char *)screen.ptr, "horse"));
    assert_int_equal(converse(VARVE("mount", "store", "mnt"), ARGV(PASSPHRASE), &screen), 0);
    assert_null(strstr((const char *)screen.ptr, "horse"));
    buf_free(&screen);
    cli_adopt_daemon(rig, "mnt");
    mount_rig_unmount(rig);

    text_write("key", PASSPHRASE "\r\n");
    const json_t *const status = cli_json(VARVE("status", "store", "--json", "--key-file", "key"));
    assert_true(json_is_true(json_object_get(status, "encrypted")));
}

static void test_key_changes_while_mounted_and_reaches_the_replica(void **state) {
    struct mount_rig *const rig = *state;
    text_write("old", PASSPHRASE "\n");
    text_write("new", "battery staple");
    mount_rig_mount(rig, "key_file=old");
    text_write("mnt/needle", "needle");
    cli_ok(VARVE("copy", "mnt", "replica"));
    assert_refused(rig, "is wrong",
                   VARVE("key", "change", "mnt", "--key-file", "new", "--new-key-file", "new"));
    cli_ok(VARVE("key", "change", "mnt", "--key-file", "old", "--new-key-file", "new"));
    cli_ok(VARVE("copy", "mnt", "replica"));
    mount_rig_unmount(rig);
    cli_ok(ARGV("sh", "-c", "grep -r needle store replica; test $? = 1"));

    assert_refused(rig, "encrypted; give --key-file", VARVE("mount", "store", "mnt"));
    assert_refused(rig, "wrong; the key file was old", VARVE("log", "store", "--key-file", "old"));
    assert_refused(rig, "a store already", VARVE("init", "store"));
    cli_ok(ARGV("env", "VARVE_KEY_FILE=new", varve_command, "mount", "replica", "mnt"));
    cli_adopt_daemon(rig, "mnt");
    assert_text("mnt/needle", "needle");
}

static void test_key_that_cannot_be_right_is_refused(void **state) {
    struct mount_rig *const rig = *state;
    cli_ok(VARVE("init", "plain"));
    text_write("key", PASSPHRASE);
    text_write("empty", "\n");
    assert_refused(rig, "no terminal", VARVE("init", "store", "--encrypt"));
    assert_refused(rig, "is empty", VARVE("init", "store", "--key-file", "empty"));
    assert_refused(rig, "too long", VARVE("init", "store", "--key-file", "/dev/zero"));
    assert_refused(rig, "cannot read the key file", VARVE("init", "store", "--key-file", "none"));
    assert_refused(rig, "not an encrypted store", VARVE("status", "plain", "--key-file", "key"));
    assert_refused(rig, "not encrypted", VARVE("key", "change", "plain", "--new-key-file", "key"));
    assert_refused(rig, "a store already", VARVE("init", "plain", "--key-file", "key"));
    assert_refused(rig, "not a varve store", VARVE("init", ".", "--key-file", "key"));
}

/* Root's group owns the /proc files of a process that dumps no core, and else its own does. */
static void test_process_dumps_no_core_once_it_reads_a_key(void **state) {
    (void)state;
    assert_sys(mkfifo("pipe", 0600));
    const gid_t group = getegid();
    if (group == 0) assert_sys(setregid(NOBODY, NOBODY));
    const pid_t child =
        command_start(VARVE("init", "store", "--key-file", "pipe"), STDOUT_FILENO, STDOUT_FILENO);
    if (group == 0) assert_sys(setregid(0, 0));
    const int fd = assert_sys(open("pipe", O_WRONLY | O_CLOEXEC));
    struct stat st;
    assert_sys(stat(path_format("/proc/%d/environ", child).text, &st));
    close(fd);
    assert_int_equal(command_wait(child), CLI_FAILED);
    assert_int_equal(st.st_gid, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_typed_passphrase_is_not_shown_and_equals_a_key_file),
        CLI_TEST(test_key_changes_while_mounted_and_reaches_the_replica),
        CLI_TEST(test_key_that_cannot_be_right_is_refused),
        CLI_TEST(test_process_dumps_no_core_once_it_reads_a_key),
    };
    return RUN_TESTS(tests);
}
