/* The copy command. tests/table/test_replicate.c cuts the power during an update. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/tools/admin/admin_rig.h"

enum {
    POLL_US = 100 * 1000,
    POLLS = 300,
    OVER_A_PAUSE_US = 1300 * 1000,
};

static void mount_replica(struct mount_rig *rig) {
    cli_ok(VARVE("mount", "replica", "mnt"));
    cli_adopt_daemon(rig, "mnt");
}

static void test_replica_of_a_mount_has_its_history_and_takes_only_what_is_new(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    noise_write("mnt/file", 1);
    cli_ok(VARVE("snapshot", "create", "mnt", "first"));
    cli_ok(VARVE("copy", "mnt", "replica"));
    assert_contains(cli_ok(VARVE("copy", "mnt", "replica"))->err, "copied 0 B");
    noise_write("mnt/file", 2);
    mount_rig_kill(rig);
    cli_ok(VARVE("copy", "store", "replica"));
    char *const before = describe_files("store");
    assert_contains(cli_ok(VARVE("copy", "store", "replica"))->err, "copied 0 B");
    assert_files_unchanged("store", before);

    mount_replica(rig);
    assert_noise("mnt/file", 2);
    assert_noise("mnt/.snapshots/first/file", 1);
    assert_one_line(CLI_FAILED, "only while it is unmounted", VARVE("copy", "store", "replica"));
    mount_rig_unmount(rig);
    cli_ok(VARVE("copy", "store", "replica"));

    mount_replica(rig);
    text_write("mnt/own", "work");
    mount_rig_unmount(rig);
    assert_refused(rig, "--overwrite", VARVE("copy", "store", "replica"));
    cli_ok(VARVE("copy", "store", "replica", "--overwrite"));
    mount_replica(rig);
    assert_errno(access("mnt/own", F_OK), ENOENT);
}

static void shell(const char *script) {
    cli_ok(ARGV("bash", "-ec", script, varve_command));
}

static void test_copy_refuses_to_undo_anything_that_was_done_to_the_replica(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    shell("mkdir mnt/scratch; setfattr -n user.varve.history -v off mnt/scratch;"
          "echo old >mnt/scratch/old; echo secret >mnt/secret; $0 snapshot create mnt first;"
          "rm mnt/secret; $0 table create mnt t f; $0 table create mnt counters f --no-history;"
          "$0 table put mnt counters row f:q 1; $0 copy mnt replica");
    mount_rig_unmount(rig);
    const char *const deeds[][2] = {
        {"$0 retain replica all:forever", "retention policy"},
        {"$0 retain replica all:forever --table t", "retention policy"},
        {"$0 snapshot create replica second", "changes"},
        {"$0 snapshot delete replica first", "changes"},
        {"$0 table create replica more f", "changes"},
        {"$0 table put replica counters row f:q 2", "changes"},
        {"$0 table delete replica counters row", "changes"},
        {"$0 mount replica mnt; rm mnt/scratch/old; $0 unmount mnt", "changes"},
        {"$0 purge replica/secret --yes", "--overwrite"},
    };
    for (size_t i = 0; i < VV_COUNT(deeds); i++) {
        shell(deeds[i][0]);
        assert_refused(rig, deeds[i][1], VARVE("copy", "store", "replica"));
        cli_ok(VARVE("copy", "store", "replica", "--overwrite"));
        cli_ok(VARVE("copy", "store", "replica"));
    }

    shell("$0 mount replica mnt; cat mnt/.snapshots/first/secret; $0 unmount mnt; $0 gc replica");
    cli_ok(VARVE("copy", "store", "replica"));
    shell("$0 retain replica all:1y; $0 retain store all:1y; $0 copy store replica;"
          "$0 retain store all:1h --yes; $0 copy store replica");
    assert_contains(cli_ok(VARVE("retain", "replica"))->out, "all:1h");
}

static void test_copy_refuses_a_destination_that_is_unfit(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    cli_ok(VARVE("init", "other"));
    assert_sys(symlink("store", "alias"));
    assert_refused(rig, "inside the mount", VARVE("copy", "mnt", "mnt/replica"));
    assert_refused(rig, "inside the mount", VARVE("copy", "store", "mnt"));
    assert_refused(rig, "inside the store", VARVE("copy", "mnt", "alias/replica"));
    assert_refused(rig, "inside the store", VARVE("copy", "mnt", "store"));
    assert_refused(rig, "not a replica", VARVE("copy", "mnt", "other", "--overwrite"));
    assert_refused(rig, "not a varve store", VARVE("copy", "mnt", "."));
    assert_refused(rig, "mount its disk", VARVE("copy", "mnt", "disk/replica"));
    assert_refused(rig, "neither a store", VARVE("copy", "missing", "replica"));
}

static void test_name_that_looks_remote_is_never_taken_for_a_local_store(void **state) {
    struct mount_rig *const rig = *state;
    cli_ok(VARVE("init", "store"));
    assert_sys(mkdir("s3:", 0755));
    assert_sys(mkdir("zk:", 0755));
    assert_sys(mkdir("folder", 0755));
    const char *const names[][2] = {
        {"backup:office.varve", "HOST:PATH"},   {"ann@backup:office", "HOST:PATH"},
        {"[::1]:office", "HOST:PATH"},          {"s3://bucket", "a URL"},
        {"zk:/host:2181", "cluster's address"}, {"ZK:host", "cluster's address"}};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        const char *const name = names[i][0];
        const char *const words = names[i][1];
        assert_refused(rig, words, VARVE("copy", "store", name));
        assert_refused(rig, words, VARVE("copy", name, "replica"));
        assert_refused(rig, words, VARVE("init", name));
        assert_refused(rig, words, VARVE("mount", name, "mnt"));
        assert_refused(rig, words, VARVE(name, "mnt"));
        assert_refused(rig, words, VARVE("adopt", "folder", "--store", name));
        assert_refused(rig, words, VARVE("status", name));
        assert_refused(rig, words, VARVE("log", name));
        assert_refused(rig, words, VARVE("table", "create", name, "t", "f"));
    }
}

static void test_local_path_may_have_a_colon(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    text_write("mnt/12:30", "lunch");
    assert_contains(cli_ok(ARGV("env", "-C", "mnt", varve_command, "log", "12:30"))->out, "12:30");
    cli_ok(VARVE("copy", "mnt", "./at:noon"));
    assert_refused(rig, "with ./", VARVE("log", "at:noon"));
    assert_sys(mkdir("look:here", 0755));
    cli_ok(VARVE("mount", "./at:noon", "look:here"));
    assert_text("look:here/12:30", "lunch");
    cli_ok(VARVE("unmount", "look:here"));
}

static pid_t start_following(void) {
    const int log = assert_sys(open("follow.log", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    const pid_t follower = command_start(VARVE("copy", "mnt", "replica", "--follow"), log, log);
    close(log);
    return follower;
}

static void await(const char *words, const char *const argv[]) {
    struct command_result result = {0};
    for (int polls = 0; command_run(&result, argv) != 0 || !strstr(result.out, words); polls++) {
        if (polls == POLLS) test_fail("never \"%s\": %s%s", words, result.out, result.err);
        usleep(POLL_US);
    }
    command_result_free(&result);
}

static void test_follow_rests_outlasts_a_mount_and_ends_up_to_date(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    const pid_t follower = start_following();
    await("copied", ARGV("cat", "follow.log"));
    char *const before = describe_files("replica");
    usleep(OVER_A_PAUSE_US);
    assert_files_unchanged("replica", before);

    mount_rig_unmount(rig);
    cli_ok(VARVE("retain", "store", "all:forever"));
    await("all:forever", VARVE("retain", "replica"));
    mount_rig_mount(rig, NULL);
    noise_write("mnt/later", 1);
    await("saved", VARVE("log", "replica/later"));
    noise_write("mnt/last", 2);
    assert_sys(kill(follower, SIGTERM));
    assert_int_equal(command_wait(follower), 0);

    mount_rig_unmount(rig);
    mount_replica(rig);
    assert_noise("mnt/later", 1);
    assert_noise("mnt/last", 2);
}

static void test_follow_does_not_start_again_where_the_replica_has_gone(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_mount(rig, NULL);
    const pid_t follower = start_following();
    await("copied", ARGV("cat", "follow.log"));
    assert_sys(rename("replica", "elsewhere"));
    noise_write("mnt/file", 1);
    assert_int_equal(command_wait(follower), CLI_FAILED);
    await("has gone", ARGV("cat", "follow.log"));
    assert_errno(access("replica", F_OK), ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_replica_of_a_mount_has_its_history_and_takes_only_what_is_new),
        CLI_TEST(test_copy_refuses_to_undo_anything_that_was_done_to_the_replica),
        CLI_TEST(test_copy_refuses_a_destination_that_is_unfit),
        CLI_TEST(test_name_that_looks_remote_is_never_taken_for_a_local_store),
        CLI_TEST(test_local_path_may_have_a_colon),
        CLI_TEST(test_follow_rests_outlasts_a_mount_and_ends_up_to_date),
        CLI_TEST(test_follow_does_not_start_again_where_the_replica_has_gone),
    };
    return RUN_TESTS(tests);
}
