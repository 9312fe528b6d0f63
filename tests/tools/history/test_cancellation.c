/* Queries whose commands go away. */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rpc/target.h"
#include "tests/tools/history/history_rig.h"

static int64_t blocks_fetched(void) {
    return strtoll(shell("varve status mnt --prometheus | "
                         "awk '/^varve_cache_(hits|misses)_total/ { n += $NF } END { print n }'"),
                   NULL, 10);
}

/* Returns how many blocks the daemon fetches for a request, until it comes to rest. A caller that
 * leaves has hung up before the daemon reads the request. */
static int64_t cost_of(const struct mount_rig *rig, const Wire__Request *request, bool leaves) {
    struct target target;
    assert_ok(target_find("store", &target, &test_error));
    const int64_t before = blocks_fetched();
    assert_sys(kill(rig->daemon, SIGSTOP));
    const int fd = target_send(&target, request, &test_error);
    if (leaves) (void)shutdown(fd, SHUT_RDWR);
    assert_sys(kill(rig->daemon, SIGCONT));
    assert_ok(fd);
    for (char answer[1 << 16]; assert_sys(read(fd, answer, sizeof answer)) > 0;) continue;
    assert_sys(close(fd));
    int64_t after = blocks_fetched();
    for (int64_t last = -1; after != last; after = blocks_fetched()) last = after;
    return after - before;
}

static void test_query_ends_with_its_caller(void **state) {
    struct mount_rig *const rig = *state;
    cli_mount(rig);
    shell("varve snapshot create mnt empty; mkdir -p mnt/tree/0;"
          "for n in {1..200}; do echo $n >mnt/tree/0/$n; done; varve snapshot create mnt one;"
          "for n in {1..24}; do varve restore mnt/tree/0 --at one --to mnt/tree/$n; done");
    mount_rig_unmount(rig); /* So that the cells are in sorted files, whose blocks are counted. */
    cli_mount(rig);
    Wire__When *const empty = WIRE_NEW(when, .text = wire_string("empty"));
    char *const root = wire_string("");
    const Wire__Request *const requests[] = {
        WIRE_REQUEST(USAGE, .usage = root),
        WIRE_REQUEST(DIFF, .diff = WIRE_NEW(diff, .path = root, .from = empty)),
        WIRE_REQUEST(LOG, .log = WIRE_NEW(log, .path = root)),
        WIRE_REQUEST(PURGE_DRY_RUN, .purge_dry_run = root),
        WIRE_REQUEST(CHECK, .check = WIRE_NEW(check, .repair = false)),
        WIRE_REQUEST(RESTORE,
                     .restore = WIRE_NEW(restore, .path = root, .at = empty, .dry_run = true)),
    };
    for (size_t i = 0; i < VV_COUNT(requests); i++) {
        const int64_t whole = cost_of(rig, requests[i], false);
        const int64_t abandoned = cost_of(rig, requests[i], true);
        assert_in_range(abandoned, 0, whole / 4);
    }
    mount_rig_unmount(rig);
}

/* ---- Spilled runs ---- */

enum {
    LEVELS =
        450, /* With long names, their paths come to 25 MB, which is more than a sorter holds. */
    POLL_US = 10000,
    MOST_POLLS = 3000,
};

static void make_long_paths(void) {
    const struct path name = path_format("%0250d", 0);
    int dir = assert_sys(open("mnt", O_PATH | O_CLOEXEC));
    for (int i = 0; i < LEVELS; i++) {
        assert_sys(mkdirat(dir, name.text, 0755));
        const int below = assert_sys(openat(dir, name.text, O_PATH | O_CLOEXEC));
        assert_sys(close(dir));
        dir = below;
    }
    assert_sys(close(dir));
}

static long count_nameless_files(const struct mount_rig *rig) {
    const struct path script = path_format(
        "{ find /proc/%d/fd -lname '* (deleted)' 2>/dev/null || true; } | wc -l", rig->daemon);
    return strtol(shell(script.text), NULL, 10);
}

static void assert_spill_goes_with_its_command(const struct mount_rig *rig) {
    assert_string_equal(shell("varve diff mnt empty >all; LC_ALL=C sort -cu all; wc -l <all"),
                        path_format("%d\n", LEVELS).text);
    const long before = count_nameless_files(rig);
    int ends[2];
    assert_sys(pipe2(ends, O_CLOEXEC));
    const pid_t command = command_start(VARVE("diff", "mnt", "empty"), ends[1], STDERR_FILENO);
    assert_sys(close(ends[1]));
    assert_int_equal(read(ends[0], &(char){0}, 1), 1);
    assert_int_equal(count_nameless_files(rig), before + 1);
    assert_sys(close(ends[0]));
    assert_int_not_equal(command_wait(command), 0);
    for (int polls = 0; count_nameless_files(rig) > before; usleep(POLL_US))
        assert_true(++polls < MOST_POLLS);
}

static void test_spill_goes_with_its_command_also_on_a_read_only_mount(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    shell("varve snapshot create mnt empty");
    make_long_paths();
    assert_spill_goes_with_its_command(rig);
    mount_rig_unmount(rig);
    mount_rig_mount(rig, "ro");
    assert_spill_goes_with_its_command(rig);
    mount_rig_unmount(rig);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_query_ends_with_its_caller),
        CLI_TEST(test_spill_goes_with_its_command_also_on_a_read_only_mount),
    };
    return RUN_TESTS(tests);
}
