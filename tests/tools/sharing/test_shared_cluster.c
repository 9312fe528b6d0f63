/* Other users of a cluster's mount, who have none of the cluster's keys. */
#include "tests/tools/machine.h"

static void test_other_user_reaches_the_mounts_daemon_and_nothing_more(void **state) {
    let_nobody_in();
    /* This build knows nothing of the cluster in memory, so it has only the daemon to go to. */
    cli_ok(ARGV("install", "-m", "755", PLAIN_VARVE, "varve"));
    require_fuse();
    mount_rig_use_cluster(*state);
    mount_rig_mount(*state, "allow_other,history_access=all");
    cli_ok(ARGV("install", "-d", "-o", NOBODY, "mnt/own"));
    cli_ok(ARGV("install", "-d", "-m", "700", "mnt/closed"));
    text_write("mnt/closed/secret", "");
    cli_ok(AS_NOBODY("env", "-C", "mnt/own", "../../varve", "run", "--", "mkdir", "made"));

    assert_string_equal(cli_ok(VARVE_AS_NOBODY("diff", "mnt/own", "--run", "last"))->out,
                        "A\town/made/\n");
    assert_null(strstr(cli_ok(VARVE_AS_NOBODY("log", "mnt"))->out, "secret"));
    cli_ok(VARVE_AS_NOBODY("undo", "mnt/own"));
    assert_string_equal(cli_ok(ARGV("ls", "mnt/own"))->out, "");
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("status", "mnt/own"));
    assert_one_line(CLI_FAILED, "owner or root", VARVE_AS_NOBODY("table", "list", "mnt/own"));
    cli_ok(VARVE("table", "list", "mnt/own"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_other_user_reaches_the_mounts_daemon_and_nothing_more),
    };
    return RUN_TESTS(tests);
}
