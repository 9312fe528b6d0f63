/* What is particular to mounts of a cluster's store. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cluster/client/client.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/rados/object_store.h"
#include "fs/core/fs.h"
#include "region/time_pins.h"
#include "tests/support/wrap.h"
#include "tests/tools/cli.h"

enum {
    FOLLOWING_S = 2
};

#define SHELL(script) ARGV("sh", "-ec", script)

static struct mount_rig *mounted_cluster(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    mount_rig_use_cluster(rig);
    mount_rig_mount(rig, NULL);
    assert_sys(mkdir("other", 0755));
    return rig;
}

/* VARVE_ARCHIVE names a larger one. */
static void test_untar_completes_while_servers_and_the_master_are_killed(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    if (!getenv("VARVE_ARCHIVE")) {
        cli_ok(ARGV("tar", "cf", "headers.tar", "-C", "/usr/include", "linux", "openssl"));
        assert_sys(setenv("VARVE_ARCHIVE", "headers.tar", true));
    }
    /* tar stops once, well into its work, until it is told to go on. */
    cli_ok(ARGV("mkfifo", "halfway", "onward"));
    const pid_t tar = command_start(
        SHELL("tar xf \"$VARVE_ARCHIVE\" -C mnt --checkpoint=300 --checkpoint-action="
              "exec='[ $TAR_CHECKPOINT != 300 ] || { echo >halfway; read x <onward; }'"),
        STDOUT_FILENO, STDERR_FILENO);
    cli_ok(ARGV("timeout", "50", "cat", "halfway"));
    (void)cluster_rig_end(&rig->cluster, (unsigned)cluster_rig_census(&rig->cluster).master,
                          SIGKILL);
    for (unsigned i = 1; i < CLUSTER_SERVERS; i++) (void)cluster_rig_end(&rig->cluster, i, SIGKILL);
    text_write("onward", "\n");
    int status = 0;
    assert_sys(waitpid(tar, &status, 0));
    assert_int_equal(status, 0);
    mount_rig_unmount(rig);
    mount_rig_mount(rig, NULL);
    cli_ok(SHELL("tar df \"$VARVE_ARCHIVE\" -C mnt"));
    cli_ok(VARVE("fsck", "mnt"));
}

static void test_read_only_mount_follows_within_two_seconds(void **state) {
    const struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(SHELL("cd mnt; echo one >changed; echo one >held; touch removed; mkdir dir"));
    cli_ok(VARVE("mount", rig->store.text, "other", "-o", "ro"));
    cli_ok(SHELL("cd other; cat changed held removed; ls . dir; ! test -e added"));
    const int held = assert_sys(open("other/held", O_RDONLY | O_CLOEXEC));
    char text[sizeof "two more"] = "";
    assert_int_equal(pread(held, text, sizeof text, 0), strlen("one\n"));

    cli_ok(
        SHELL("cd mnt; echo two >changed; printf 'two more' >held; rm removed; touch added dir/f"));
    sleep(FOLLOWING_S);
    assert_int_equal(pread(held, text, sizeof text, 0), strlen("two more"));
    assert_string_equal(text, "two more");
    assert_sys(close(held));
    assert_text("other/changed", "two\n");
    cli_ok(SHELL("test -e other/added && ! test -e other/removed && diff -r mnt other"));
    assert_errno(mkdir("other/new", 0755), EROFS);

    cli_ok(VARVE("snapshot", "create", "other", "seen"));
    assert_text("other/.snapshots/seen/changed", "two\n");
    cli_ok(SHELL("for m in mnt other; do cd $m/dir/.varve && ls snapshots/seen/f versions/f/* &&"
                 " ls -d snapshots/2*/f snapshots/now/f shadow-copies/@GMT-*/f && cd ../../.. || "
                 "exit; done"));
    cli_ok(VARVE("unmount", "other"));
}

static bool can_read(int fd) {
    char byte = 0;
    return pread(fd, &byte, 1, 0) == 1;
}

/* The cache is a file without a name, in the rig's folder. */
static bool has_cached_secret(pid_t daemon) {
    struct command_result result = {0};
    const int status = command_run(
        &result, ARGV("sh", "-c", "grep -qa telltale $(find /proc/$0/fd -lname '*/#*') /dev/null",
                      path_format("%d", daemon).text));
    command_result_free(&result);
    return status == 0;
}

static void test_purge_wipes_a_read_only_mounts_caches(void **state) {
    struct mount_rig *const rig = *state;
    require_fuse();
    mount_rig_use_cluster(rig);
    assert_sys(mkdir("writer", 0755));
    cli_ok(VARVE("mount", rig->store.text, "writer", "-o", "compress=0"));
    cli_ok(SHELL("seq -f telltale%g 9999 >writer/secret; sync writer/secret"));
    cli_ok(VARVE("snapshot", "create", "writer", "then"));
    mount_rig_mount(rig, "ro");
    const int past = assert_sys(open("mnt/.snapshots/then/secret", O_RDONLY | O_CLOEXEC));
    const int present = assert_sys(open("mnt/secret", O_RDONLY | O_CLOEXEC));
    assert_true(can_read(past) && can_read(present) && has_cached_secret(rig->daemon));

    cli_ok(VARVE("purge", "writer/secret", "--yes"));
    for (int waited_s = 0; can_read(past) || can_read(present) || has_cached_secret(rig->daemon);
         sleep(1))
        assert_true(++waited_s < 5 * FOLLOWING_S);
    assert_sys(close(past));
    assert_sys(close(present));
    cli_ok(VARVE("unmount", "writer"));
}

static void test_second_writer_is_refused_and_told_of_the_first(void **state) {
    const struct mount_rig *const rig = mounted_cluster(state);
    assert_one_line(CLI_FAILED, rig->mount.text, VARVE("mount", rig->store.text, "other"));
    assert_false(is_mounted(path_join(rig->folder.text, "other").text));
}

static void test_mount_that_was_frozen_and_replaced_neither_writes_nor_reads(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(SHELL("echo synced >mnt/f; sync mnt/f"));
    assert_sys(kill(rig->daemon, SIGSTOP));
    struct command_result taking = {0};
    const int status = RUN_VARVE(&taking, "mount", rig->store.text, "other");
    assert_sys(kill(rig->daemon, SIGCONT));
    if (status != 0) test_fail("%s", taking.err);
    assert_text("other/f", "synced\n");
    text_write("other/g", "new");

    assert_int_not_equal(command_run(&taking, SHELL("echo late >>mnt/f; sync mnt/f")), 0);
    assert_errno(mkdir("mnt/late", 0755), EIO);
    assert_errno(access("mnt/g", F_OK), EIO);
    command_result_free(&taking);
    cli_ok(VARVE("unmount", "other"));
    cli_ok(VARVE("log", path_join(rig->store.text, "g").text)); /* Not by way of the old mount. */
    cli_ok(VARVE("mount", rig->store.text, "other"));
    mount_rig_kill(rig);
    assert_string_equal(cli_ok(SHELL("cd other; ls; cat f"))->out, "f\ng\nsynced\n");
    cli_ok(VARVE("fsck", "other"));
}

static void test_killed_mount_loses_nothing_of_light_work(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(SHELL("sleep 1; cd mnt; mkdir dir; echo saved >dir/draft; mv dir/draft dir/f"));
    mount_rig_kill(rig);
    mount_rig_mount(rig, NULL);
    assert_text("mnt/dir/f", "saved\n");
}

static atomic_uint writes;

WRAP(int, transaction_start, struct transaction *t, struct object_store *store, const char *object,
     struct completion **started) {
    writes++;
    return REAL(transaction_start)(t, store, object, started);
}

static void test_heavy_work_does_not_wait_for_ceph_at_each_change(void **state) {
    enum {
        CHANGES = 2000
    };
    struct mount_rig *const rig = *state;
    struct varve *db = NULL;
    struct fs *fs = NULL;
    mount_rig_use_cluster(rig);
    writes = 0;
    assert_ok(
        varve_open(rig->store.text, &(struct varve_options){.exclusive = true}, &db, &test_error));
    assert_ok(fs_open(db, &fs, &test_error));
    for (int i = 0; i < CHANGES; i++)
        assert_ok(fs_set_xattr(fs, FS_ROOT_ID, "user.n", slice_of(&i, sizeof i), 0));
    assert_in_range(writes, 1, CHANGES / 10);
    assert_ok(fs_close(fs, &test_error));
    assert_ok(varve_close(db, &test_error));
}

static void test_run_is_summarized_and_shown_with_and_without_a_mount(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(SHELL("seq 20 >mnt/f"));
    assert_contains(
        cli_ok(ARGV("env", "-C", "mnt", varve_command, "run", "--", "sed", "-i", "s/^2$/two/", "f"))
            ->err,
        "  M f\n");
    cli_ok(SHELL("echo later >>mnt/f"));
    const char *const tops[] = {"mnt", rig->store.text};
    for (size_t i = 0; i < VV_COUNT(tops); i++) {
        if (i > 0) mount_rig_unmount(rig);
        assert_contains(cli_ok(VARVE("log", tops[i], "--summary"))->out, "\tsed\t1\n");
        assert_string_equal(cli_ok(VARVE("diff", tops[i], "--run", "1", "-p"))->out,
                            "diff --git a/f b/f\n--- a/f\n+++ b/f\n"
                            "@@ -1,5 +1,5 @@\n 1\n-2\n+two\n 3\n 4\n 5\n");
    }
}

static void test_history_is_read_and_changed_by_address_without_a_mount(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    const struct path kept = path_join(rig->store.text, "dir/kept");
    cli_ok(SHELL("mkdir mnt/dir; echo old >mnt/dir/kept; echo secret >mnt/purged"));
    cli_ok(VARVE("snapshot", "create", rig->store.text, "before"));
    cli_ok(SHELL("rm -r mnt/dir mnt/purged"));
    mount_rig_unmount(rig);

    assert_contains(cli_ok(VARVE("log", kept.text))->out, "deleted");
    assert_contains(cli_ok(VARVE("inspect", "path", kept.text))->out, "varve.fs");
    cli_ok(VARVE("restore", path_join(rig->store.text, "dir").text, "--at", "before"));
    cli_ok(VARVE("purge", path_join(rig->store.text, "purged").text, "--yes"));
    cli_ok(VARVE("mount", rig->store.text, "other", "-o", "at=before"));
    assert_string_equal(cli_ok(ARGV("ls", "other"))->out, "dir\n");
    mount_rig_mount(rig, NULL);
    assert_text("mnt/dir/kept", "old\n");
}

/* As the master does, up to where it would tell the nodes. */
static void thin_unannounced(const char *store) {
    struct varve *db = NULL;
    assert_ok(varve_open(store, NULL, &db, &test_error));
    struct region_set *const mirror = mirror_of(client_of(db));
    struct rules *const old = retention_hold_rules(mirror);
    struct rules *const next = rules_copy(old);
    rules_release(old);
    assert_non_null(next);
    next->list.at[RULE_OF_STORE].readable.horizon = varve_last_commit(db);
    assert_ok(catalog_lock_take(&client_of(db)->writer, &test_error));
    assert_ok(shared_save_rules(mirror, next, &test_error));
    assert_ok(catalog_lock_release(&client_of(db)->writer, &test_error));
    assert_ok(varve_close(db, &test_error));
}

static void test_versions_open_when_thinning_has_passed_the_mounts_last_commit(void **state) {
    const struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(VARVE("table", "create", rig->store.text, "t", "f"));
    cli_ok(SHELL("echo one >mnt/f; sync mnt/f"));
    cli_ok(VARVE("table", "put", rig->store.text, "t", "row", "f:q", "later"));
    thin_unannounced(rig->store.text);
    assert_string_equal(cli_ok(SHELL("sleep 0.2; cat mnt/.versions/f/*"))->out, "one\n");
}

static void test_files_are_restored_outside_with_and_without_a_mount(void **state) {
    struct mount_rig *const rig = mounted_cluster(state);
    cli_ok(
        SHELL("mkdir -p want/dir; seq 300000 >want/dir/f; ln want/dir/f want/g; cp -a want mnt"));
    cli_ok(VARVE("snapshot", "create", "mnt", "then"));
    cli_ok(SHELL("rm -r mnt/want"));
    cli_ok(VARVE("restore", "mnt/want", "--at", "then", "--to", "mounted"));
    assert_one_line(CLI_FAILED, "a cluster's", VARVE("unadopt", "mnt"));
    mount_rig_unmount(rig);
    cli_ok(VARVE("restore", path_join(rig->store.text, "want").text, "--at", "then", "--to",
                 "direct"));
    cli_ok(SHELL("diff -r want mounted; diff -r want direct; test direct/g -ef direct/dir/f"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_untar_completes_while_servers_and_the_master_are_killed),
        CLI_TEST(test_read_only_mount_follows_within_two_seconds),
        CLI_TEST(test_purge_wipes_a_read_only_mounts_caches),
        CLI_TEST(test_second_writer_is_refused_and_told_of_the_first),
        CLI_TEST(test_mount_that_was_frozen_and_replaced_neither_writes_nor_reads),
        CLI_TEST(test_killed_mount_loses_nothing_of_light_work),
        CLI_TEST(test_heavy_work_does_not_wait_for_ceph_at_each_change),
        CLI_TEST(test_run_is_summarized_and_shown_with_and_without_a_mount),
        CLI_TEST(test_history_is_read_and_changed_by_address_without_a_mount),
        CLI_TEST(test_versions_open_when_thinning_has_passed_the_mounts_last_commit),
        CLI_TEST(test_files_are_restored_outside_with_and_without_a_mount),
    };
    return RUN_TESTS(tests);
}
