/* Queries whose commands go away. */
#include <signal.h>
#include <sys/socket.h>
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

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_query_ends_with_its_caller),
    };
    return RUN_TESTS(tests);
}
