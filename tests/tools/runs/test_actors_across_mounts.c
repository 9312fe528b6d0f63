/* Actors and runs in a cluster, whose writing mount changes. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/cli.h"

/* In the script, `varve` is the built command, and $STORE the cluster's address. */
#define SHELL(script) ARGV("bash", "-ec", "PATH=${0%/*}:$PATH; eval \"$1\"", varve_command, script)

static struct mount_rig *mounted_cluster(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    mount_rig_use_cluster(rig);
    mount_rig_mount(rig, NULL);
    assert_sys(setenv("STORE", rig->store.text, 1));
    return rig;
}

static void test_read_only_mount_and_replica_show_the_writers_actors(void **state) {
    mounted_cluster(state);
    /* It is there before the table of actors is. */
    cli_ok(SHELL("mkdir other; varve mount $STORE other -o ro; varve runs other"));
    cli_ok(SHELL("cd mnt; mkdir by-hand; varve run --name job -- ln -s nowhere by-run; sync ."));
    cli_ok(SHELL("until test -L other/by-run; do sleep 0.1; done; varve copy mnt replica"));
    static const char *const tops[] = {"mnt", "other", "replica"};
    for (size_t i = 0; i < VV_COUNT(tops); i++) {
        assert_sys(setenv("TOP", tops[i], 1));
        assert_string_equal(cli_ok(SHELL("varve log $TOP --who | cut -f4,6,7"))->out,
                            "by-hand/\tmkdir\t-\nby-run\tln\t1 (job)\n");
        assert_string_equal(cli_ok(SHELL("varve diff $TOP --run last"))->out, "A\tby-run\n");
        assert_contains(cli_ok(VARVE("runs", tops[i]))->out, "\texited 0\t");
    }
    assert_contains(cli_ok(SHELL("cd other; varve run true || echo $?"))->err, "read-only");
    cli_ok(SHELL("varve unmount other; varve fsck replica"));
}

static void test_run_and_numbers_carry_over_to_the_next_writer(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(ARGV("mkfifo", "go", "done"));
    const char *const script =
        "cd mnt; varve run -- sh -ec 'mkdir first; sync .; cd ..; echo >done; read x <go; "
        "mkdir mnt/second'";
    const pid_t run = command_start(SHELL(script), STDOUT_FILENO, STDERR_FILENO);
    cli_ok(SHELL("read <done"));
    mount_rig_kill(rig);
    mount_rig_mount(rig, NULL);
    cli_ok(SHELL("cd mnt; varve run -- ln -s nowhere between; echo >../go"));
    assert_int_equal(command_wait(run), 0);
    cli_ok(SHELL("varve gc mnt; varve fsck mnt"));
    mount_rig_unmount(rig);
    assert_string_equal(cli_ok(SHELL("varve log $STORE --who | cut -f4,6,7"))->out,
                        "first/\tmkdir\t1\nbetween\tln\t2\nsecond/\tmkdir\t1\n");
    assert_string_equal(cli_ok(SHELL("varve runs $STORE | cut -f1,3"))->out,
                        "1\texited 0\n2\texited 0\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_read_only_mount_and_replica_show_the_writers_actors),
        CLI_TEST(test_run_and_numbers_carry_over_to_the_next_writer),
    };
    return RUN_TESTS(tests);
}
