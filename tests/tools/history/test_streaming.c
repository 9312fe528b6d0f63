/* Answers that are longer than every buffer on their way, and readers that are slow. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/history/history_rig.h"

enum {
    FILES = 1000,
    PATIENCE_MS = 30000,
    DEPTH = 8, /* With long names, a line has 2 KB. */
};

static void make_long_history(void) {
    struct path dir = path_format("mnt");
    for (int i = 0; i < DEPTH; i++) {
        dir = path_format("%s/%0250d", dir.text, i);
        assert_sys(mkdir(dir.text, 0755));
    }
    mark("EMPTY");
    for (int i = 0; i < FILES; i++) {
        assert_sys(mknod(path_format("%s/%d", dir.text, i).text, S_IFREG | 0644, 0));
    }
}

struct stalled {
    pid_t command;
    FILE *output;
};

/* Reads one line of the answer, as a pager would. */
static struct stalled stall_log(void) {
    int ends[2];
    assert_sys(pipe2(ends, O_CLOEXEC));
    const struct stalled stalled = {command_start(VARVE("log", "mnt"), ends[1], ends[1]),
                                    fdopen(ends[0], "r")};
    assert_sys(close(ends[1]));
    char line[PATH_MAX];
    assert_non_null(fgets(line, sizeof line, stalled.output));
    return stalled;
}

static int count_rest(const struct stalled *stalled, const char *words) {
    int count = 0;
    for (char line[PATH_MAX]; fgets(line, sizeof line, stalled->output);) {
        count += strstr(line, words) != NULL;
    }
    assert_sys(fclose(stalled->output));
    return count;
}

static void test_slow_reader_gets_everything_and_holds_up_no_other_request(void **state) {
    cli_mount(*state);
    make_long_history();
    const struct stalled stalled = stall_log();
    shell("varve status mnt; varve snapshot create mnt s; varve gc mnt");
    assert_int_equal(count_rest(&stalled, "\tcreated\t0\t"), FILES);
    assert_int_equal(command_wait(stalled.command), 0);
    mount_rig_unmount(*state);
    assert_string_equal(shell("varve diff store $EMPTY | wc -l"), path_format("%d\n", FILES).text);
}

static void test_reader_that_stalls_or_leaves_does_not_hold_up_unmounting(void **state) {
    cli_mount(*state);
    make_long_history();
    const struct stalled leaving = stall_log();
    assert_sys(fclose(leaving.output));
    assert_int_not_equal(command_wait(leaving.command), 0);

    const struct stalled stalled = stall_log();
    mount_rig_unmount(*state);
    assert_int_equal(count_rest(&stalled, "stopped before it had answered"), 1);
    assert_int_equal(command_wait(stalled.command), CLI_FAILED);
}

static void test_terminal_shows_that_a_slow_answer_is_awaited(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    const struct terminal terminal = terminal_open();
    assert_sys(kill(rig->daemon, SIGSTOP));
    const pid_t command = command_start(VARVE("gc", "store"), terminal.screen, terminal.screen);
    const int is_shown =
        poll(&(struct pollfd){.fd = terminal.fd, .events = POLLIN}, 1, PATIENCE_MS);
    assert_sys(kill(rig->daemon, SIGCONT));
    assert_int_equal(is_shown, 1);
    assert_int_equal(command_wait(command), 0);
    const char *const shown = terminal_close(terminal);
    assert_contains(shown, " s\r\033[Kfreed ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_slow_reader_gets_everything_and_holds_up_no_other_request),
        CLI_TEST(test_reader_that_stalls_or_leaves_does_not_hold_up_unmounting),
        CLI_TEST(test_terminal_shows_that_a_slow_answer_is_awaited),
    };
    return RUN_TESTS(tests);
}
