/* Running a cluster: its daemons, keys, copies and repairs. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cluster/master/exclusive.h"
#include "cluster/zookeeper/lease.h"
#include "table/embedded.h"
#include "tests/tools/cli.h"

/* In it, $0 is varve, $1 the store, `rados` reaches its objects, and `dump` puts them in "all". */
static void run_script(const struct mount_rig *rig, const char *script) {
    const struct path whole = path_format(
        "name=${1##*/}; rados() { command rados -p " CLUSTER_POOL " -N $name \"$@\"; }\n"
        "dump() {\n"
        "    objects=$(rados ls); rados listomapvals board >all\n"
        "    for o in $objects; do rados get $o - >>all || ! rados stat $o; done\n"
        "}\n%s",
        script);
    cli_ok(ARGV("sh", "-ec", whole.text, varve_command, rig->store.text));
}

static struct mount_rig *cluster_with_table(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    cli_ok(VARVE("table", "create", rig->store.text, "t", "f"));
    cli_ok(VARVE("table", "split", rig->store.text, "t", "b", "c", "d", "e", "f"));
    return rig;
}

static void put(const struct mount_rig *rig, const char *row) {
    cli_ok(VARVE("table", "put", rig->store.text, "t", row, "f:q", "v"));
}

static void assert_rows(const char *store, const char *count) {
    assert_string_equal(cli_ok(VARVE("table", "count", store, "t"))->out, count);
}

static void kill_all(struct mount_rig *rig) {
    for (unsigned i = CLUSTER_DAEMONS; i-- > 0;) (void)cluster_rig_end(&rig->cluster, i, SIGKILL);
}

static void test_tables_are_served_without_a_master_and_a_server_hands_over(void **state) {
    struct mount_rig *const rig = cluster_with_table(state);
    for (unsigned i = CLUSTER_FIRST_MASTER; i < CLUSTER_DAEMONS; i++)
        assert_int_equal(cluster_rig_end(&rig->cluster, i, SIGTERM), 0);
    put(rig, "a");
    put(rig, "e");
    for (unsigned i = 1; i < CLUSTER_SERVERS; i++)
        assert_int_equal(cluster_rig_end(&rig->cluster, i, SIGTERM), 0);
    put(rig, "c");
    assert_rows(rig->store.text, "3\n");
    assert_one_line(CLI_FAILED, "start 'varve master'",
                    VARVE("table", "create", rig->store.text, "u", "f"));

    /* Those that join get their share. */
    cluster_rig_start(&rig->cluster);
    for (unsigned tries = 0;; tries++, sleep(1)) {
        const struct cluster_census census = cluster_rig_census(&rig->cluster);
        if (census.regions[1] >= 3 && census.regions[2] >= 3) break;
        assert_true(tries < 60);
    }
    const json_t *const regions = cli_json(VARVE("inspect", "regions", rig->store.text, "--json"));
    assert_contains(string_field(json_array_get(regions, json_array_size(regions) - 1), "server"),
                    "127.0.0.1:");
}

static void test_mistakes_are_refused_with_their_cause(void **state) {
    struct mount_rig *const rig = *state;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    const char *const store = rig->cluster.store.text;
    assert_one_line(CLI_FAILED, "needs --pool", VARVE("init", store));
    assert_one_line(CLI_FAILED, "only for zk://", VARVE("init", "local", "--pool", "p"));
    assert_one_line(CLI_FAILED, "absent", VARVE("init", store, "--pool", "absent"));
    assert_one_line(CLI_FAILED, "zk://", VARVE("status", "zk://127.0.0.1"));
    assert_one_line(CLI_FAILED, "unknown mount option",
                    VARVE("mount", "local", "mnt", "-o", "listen=::1"));
    assert_one_line(CLI_FAILED, "needs no servers", VARVE("master", "local"));
    assert_one_line(CLI_FAILED, "cluster.key", VARVE("status", store));
    cluster_rig_init(&rig->cluster);
    assert_one_line(CLI_FAILED, "a store already", VARVE("init", store, "--pool", CLUSTER_POOL));
    assert_one_line(CLI_FAILED, "no such store", VARVE("status", path_format("%sx", store).text));
    assert_one_line(CLI_FAILED, "the store itself", VARVE("copy", store, store));
    assert_one_line(CLI_FAILED, "start 'varve master'", VARVE("mount", store, "mnt"));

    /* ZooKeeper's ACL is the first thing that another key meets. */
    cli_ok(VARVE("init", path_format("%sy", store).text, "--pool", CLUSTER_POOL, "--cluster-key",
                 "other.key"));
    assert_one_line(CLI_FAILED, "key", VARVE("status", store, "--cluster-key", "other.key"));
    assert_one_line(CLI_FAILED, "Ceph",
                    ARGV("env", "VARVE_CEPH_ID=nobody", varve_command, "status", store));
}

static void test_init_that_ceph_refuses_leaves_the_name_free(void **state) {
    struct mount_rig *const rig = *state;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    rig->store = rig->cluster.store;
    run_script(rig, "ceph osd pool create $name 1 1\n"
                    "ceph auth get-or-create client.reader mon 'allow r' osd 'allow r' >keyring\n"
                    "! CEPH_ARGS='--keyring keyring' VARVE_CEPH_ID=reader "
                    "$0 init $1 --pool $name --cluster-key other.key");
    cluster_rig_init(&rig->cluster);
    cli_ok(VARVE("inspect", "servers", rig->store.text));
}

static void test_init_that_was_cut_short_can_be_run_again_in_any_pool(void **state) {
    struct mount_rig *const rig = *state;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    rig->store = rig->cluster.store;
    const char *const store = rig->store.text;
    const char *const other_pool = strrchr(store, '/') + 1;
    run_script(rig, "ceph osd pool create $name 1 1");
    assert_ok(exclusive_register(store, NULL, other_pool, false, &test_error));

    /* This attempt gets as far as a store without a policy or a filesystem. */
    struct exclusive *exclusive = NULL;
    struct varve *db = NULL;
    assert_ok(exclusive_register(store, NULL, CLUSTER_POOL, false, &test_error));
    assert_ok(exclusive_open(store, &(struct exclusive_options){.use = EXCLUSIVE_TO_CREATE},
                             &exclusive, &test_error));
    assert_ok(embedded_open(exclusive_env(exclusive),
                            &(struct varve_options){.mode = VARVE_CREATE_NEW}, EMBEDDED_INLINE, &db,
                            &test_error));
    assert_ok(varve_close(db, &test_error));
    exclusive_close(exclusive);
    cluster_rig_start(&rig->cluster);

    cli_ok(VARVE("init", store, "--pool", CLUSTER_POOL, "--retain", "all:forever"));
    assert_contains(cli_ok(VARVE("retain", store))->out, "all:forever");
    assert_one_line(CLI_FAILED, "a store already", VARVE("init", store, "--pool", CLUSTER_POOL));
    assert_true(cluster_rig_stop(&rig->cluster));
    assert_one_line(CLI_FAILED, "a store already", VARVE("init", store, "--pool", other_pool));
}

static void test_copy_goes_to_a_cluster_and_back_with_its_history(void **state) {
    struct mount_rig *const rig = *state;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    const char *const cluster = rig->cluster.store.text;
    mount_rig_mount(rig, NULL);
    text_write("mnt/f", "first");
    cli_ok(VARVE("snapshot", "create", "mnt", "first"));
    cli_ok(VARVE("copy", "mnt", cluster, "--pool", CLUSTER_POOL));
    cluster_rig_start(&rig->cluster);
    text_write("mnt/f", "second");
    cli_ok(VARVE("copy", "mnt", cluster)); /* Its servers step aside. */
    mount_rig_unmount(rig);

    rig->store = rig->cluster.store;
    mount_rig_mount(rig, NULL);
    assert_text("mnt/f", "second");
    text_write("mnt/f", "third");
    cli_ok(VARVE("table", "create", cluster, "t", "f"));
    put(rig, "a");
    cli_ok(VARVE("copy", cluster, "back"));
    mount_rig_unmount(rig);
    assert_one_line(CLI_FAILED, "--overwrite", VARVE("copy", "store", cluster));

    cli_ok(VARVE("fsck", "back"));
    rig->store = path_join(rig->folder.text, "back");
    mount_rig_mount(rig, NULL);
    assert_text("mnt/f", "third");
    assert_text("mnt/.snapshots/first/f", "first");
    assert_rows("mnt", "1\n");
}

static void test_encrypted_store_shows_ceph_nothing(void **state) {
    struct mount_rig *const rig = *state;
    text_write("old.key", "old");
    text_write("new.key", "new");
    assert_sys(setenv("VARVE_KEY_FILE", path_join(rig->folder.text, "old.key").text, true));
    (void)cluster_with_table(state);
    mount_rig_mount(rig, "compress=0");
    const unsigned master = (unsigned)cluster_rig_census(&rig->cluster).master;
    struct command_result made = {0};
    assert_sys(unsetenv("VARVE_KEY_FILE"));
    run_script(rig,
               "seq -f telltale%g 9999 >mnt/telltale; sync mnt; $0 table put mnt t telltale f:q v");
    run_script(rig, "dump; test -s all; ! grep -a telltale all");
    cli_ok(VARVE("key", "change", "mnt", "--key-file", "old.key", "--new-key-file", "new.key"));
    mount_rig_unmount(rig);
    /* The standby was given only the old one. */
    assert_int_equal(cluster_rig_end(&rig->cluster, master, SIGTERM), 0);
    for (unsigned tries = 0; command_run(&made, VARVE("table", "create", rig->store.text, "u", "f",
                                                      "--key-file", "new.key")) != 0;
         tries++)
        if (tries == 3) test_fail("%s", made.err);
    command_result_free(&made);
    assert_one_line(CLI_FAILED, "--key-file", VARVE("status", rig->store.text));
    assert_one_line(CLI_FAILED, "old.key",
                    VARVE("status", rig->store.text, "--key-file", "old.key"));
    cli_ok(VARVE("fsck", rig->store.text, "--key-file", "new.key"));
}

static void test_purge_leaves_no_trace_in_ceph(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    mount_rig_mount(rig, "compress=0");
    run_script(rig, "seq -f telltale%g 9999 >mnt/large; echo telltale >mnt/small; sync mnt\n"
                    "dump; grep -qa telltale all");
    run_script(rig,
               "$0 purge mnt/large --yes; $0 purge mnt/small --yes; dump; ! grep -qa telltale all");
}

static void assert_status(int wanted, const char *const argv[]) {
    struct command_result result = {0};
    if (command_run(&result, argv) != wanted)
        test_fail("status %d:\n%s%s", result.status, result.out, result.err);
    command_result_free(&result);
}

static void test_repair_mends_a_lost_file_from_a_replica_and_keeps_every_log(void **state) {
    struct mount_rig *const rig = cluster_with_table(state);
    put(rig, "a");
    cli_ok(VARVE("copy", rig->store.text, "replica"));
    const char *const rows[] = {"b", "c", "d", "e", "f"};
    for (size_t i = 0; i < VV_COUNT(rows); i++) put(rig, rows[i]);
    kill_all(rig);
    run_script(rig, "for file in replica/*.cells; do rados rm ${file##*/} || :; done");
    assert_status(1, VARVE("fsck", rig->store.text, "--repair", "--from", "replica"));
    cluster_rig_start(&rig->cluster);
    assert_rows(rig->store.text, "6\n");
    cli_ok(VARVE("fsck", rig->store.text));
}

static void test_check_says_so_when_every_daemon_has_died(void **state) {
    struct mount_rig *const rig = cluster_with_table(state);
    put(rig, "a");
    kill_all(rig);
    sleep(LEASE_OF_SERVER_MS / 1000 + 3);
    struct command_result check = {0};
    assert_int_not_equal(RUN_VARVE(&check, "fsck", rig->store.text), 0);
    assert_contains(check.err, "no master is running to replay its log");
    command_result_free(&check);
    cli_ok(VARVE("fsck", rig->store.text, "--repair"));
    cli_ok(VARVE("fsck", rig->store.text));
}

static void test_repair_gets_past_a_damaged_log_and_keeps_the_others(void **state) {
    struct mount_rig *const rig = cluster_with_table(state);
    require_fuse();
    mount_rig_mount(rig, NULL);
    run_script(rig, "echo synced >mnt/f; sync mnt/f; for i in 1 2 3 4; do $0 table put $1 t a "
                    "f:q telltale; done");
    assert_contains(cli_ok(VARVE("inspect", "wal", rig->store.text))->out, "telltale");
    mount_rig_kill(rig);
    kill_all(rig);
    run_script(rig, "for log in $(rados ls | grep log); do rados get $log log; "
                    "at=$(grep -abo telltale log | sed -n '2s/:.*//p'); "
                    "[ -z \"$at\" ] || echo X | rados put $log - --offset $at; done");
    assert_status(1, VARVE("fsck", rig->store.text, "--repair"));
    cluster_rig_start(&rig->cluster);
    mount_rig_mount(rig, NULL);
    assert_text("mnt/f", "synced\n");
    assert_rows(rig->store.text, "1\n");
    assert_contains(cli_ok(VARVE("fsck", rig->store.text))->out, "lost");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_tables_are_served_without_a_master_and_a_server_hands_over),
        CLI_TEST(test_mistakes_are_refused_with_their_cause),
        CLI_TEST(test_init_that_ceph_refuses_leaves_the_name_free),
        CLI_TEST(test_init_that_was_cut_short_can_be_run_again_in_any_pool),
        CLI_TEST(test_copy_goes_to_a_cluster_and_back_with_its_history),
        CLI_TEST(test_encrypted_store_shows_ceph_nothing),
        CLI_TEST(test_purge_leaves_no_trace_in_ceph),
        CLI_TEST(test_repair_mends_a_lost_file_from_a_replica_and_keeps_every_log),
        CLI_TEST(test_check_says_so_when_every_daemon_has_died),
        CLI_TEST(test_repair_gets_past_a_damaged_log_and_keeps_the_others),
    };
    return RUN_TESTS(tests);
}
