/* Wrong clocks in a cluster. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "cluster/metastore/membership.h"
#include "fs/views/time_text.h"
#include "tests/fs/views/shim.h"
#include "tests/tools/cli.h"

enum {
    YEAR_S = 365 * 24 * 3600
};

static const char *const rows[] = {"a", "e", "m", "z"};

static const char *cluster_with_logins(struct mount_rig *rig) {
    mount_rig_use_cluster(rig);
    const char *const store = rig->store.text;
    cli_ok(VARVE("table", "create", store, "logins", "s:ttl=30d", "--split", "d", "--split", "h",
                 "--split", "q"));
    for (size_t i = 0; i < VV_COUNT(rows); i++)
        cli_ok(VARVE("table", "put", store, "logins", rows[i], "s:token", "v"));
    return store;
}

static void assert_all_logins(const char *store) {
    assert_string_equal(cli_ok(VARVE("table", "count", store, "logins"))->out, "4\n");
}

static void assert_on_time(const char *store) {
    assert_all_logins(store);
    for (size_t i = 0; i < VV_COUNT(rows); i++)
        cli_ok(VARVE("table", "put", store, "logins", rows[i], "s:new", "v"));
    const json_t *const status = cli_json(VARVE("status", store, "--json"));
    assert_in_range(number_field(status, "clock_lead_ns"), 0, 5 * VV_NS_PER_S);
    const char *const last = string_field(status, "last_commit");
    struct parsed_time parsed;
    assert_int_equal(time_parse(last, 0, &parsed, &test_error), 1);
    assert_in_range(parsed.ns / VV_NS_PER_S, time(NULL) - 120, time(NULL) + 5);
}

static void test_daemons_whose_clock_jumps_or_starts_wrong_move_nothing(void **state) {
    struct mount_rig *const rig = *state;
    const char *const store = cluster_with_logins(rig);
    for (unsigned i = CLUSTER_DAEMONS; i-- > 1;)
        assert_int_equal(cluster_rig_end(&rig->cluster, i, SIGTERM), 0);
    struct shim *const shim = shim_start(rig);
    shim->clock_offset_s = shim->asleep_s = YEAR_S;
    cluster_rig_start(&rig->cluster);
    shim_spare_later_processes();
    assert_int_equal(cluster_rig_end(&rig->cluster, 0, SIGTERM), 0);
    static const int64_t offsets_s[] = {YEAR_S, 0, -YEAR_S, 0, 3600, 0};
    for (size_t i = 0; i < VV_COUNT(offsets_s); i++) {
        shim->clock_offset_s = offsets_s[i];
        sleep(1);
        cli_ok(VARVE("gc", store));
        assert_on_time(store);
    }
    shim_stop(shim);
}

static void test_commands_and_a_mount_whose_clock_is_wrong_move_nothing(void **state) {
    struct mount_rig *const rig = *state;
    const char *const store = cluster_with_logins(rig);
    struct shim *const shim = shim_start(rig);
    shim->clock_offset_s = shim->asleep_s = YEAR_S;
    assert_all_logins(store);
    cli_ok(VARVE("table", "alter", store, "logins", "other"));
    cli_ok(VARVE("snapshot", "create", store, "ahead"));
    mount_rig_mount(rig, NULL);
    cli_ok(ARGV("sh", "-ec", "cd $0; echo one >f; cat .snapshots/now/f", rig->mount.text));
    shim->clock_offset_s = -YEAR_S;
    assert_all_logins(store);
    cli_ok(ARGV("sh", "-ec", "cd $0; echo two >f; sync f", rig->mount.text));
    mount_rig_unmount(rig);
    shim_stop(shim);
    assert_on_time(store);
}

static void test_master_deletes_the_snapshot_of_a_restore_after_a_day(void **state) {
    struct mount_rig *const rig = *state;
    struct shim *const shim = shim_start(rig);
    mount_rig_use_cluster(rig);
    const char *const store = rig->store.text;
    mount_rig_mount(rig, NULL);
    cli_ok(VARVE("snapshot", "create", store, "empty"));
    text_write("mnt/f", "new");
    cli_ok(VARVE("restore", "mnt", "--at", "empty"));
    mount_rig_unmount(rig);
    shim_pass_time(shim, INT64_C(24) * 3600);
    cli_ok(VARVE("gc", store));
    assert_contains(cli_ok(VARVE("snapshot", "list", store))->out, "varve.undo-");
    shim_pass_time(shim, INT64_C(2) * 3600);
    cli_ok(VARVE("gc", store));
    const char *const left = cli_ok(VARVE("snapshot", "list", store))->out;
    assert_null(strstr(left, "varve.undo-"));
    assert_contains(left, "empty");
    shim_stop(shim);
}

/* As one process of 0.1.0 could: each node that joins starts beyond the lower bound. */
static void move_a_year_ahead(struct mount_rig *rig) {
    struct cluster_handle *cluster = NULL;
    assert_ok(cluster_handle_open(rig->store.text, NULL, &cluster, &test_error));
    assert_ok(membership_raise_lower_bound(&(struct writer_id){.pool = cluster->pool},
                                           (time(NULL) + YEAR_S) * VV_NS_PER_S, &test_error));
    cluster_handle_close(cluster);
    assert_int_equal(cluster_rig_end(&rig->cluster, 0, SIGTERM), 0);
    cluster_rig_start(&rig->cluster);
}

static void test_cluster_that_is_ahead_is_rewound_and_old_clients_are_shut_out(void **state) {
    struct mount_rig *const rig = *state;
    const char *const store = cluster_with_logins(rig);
    cli_ok(VARVE("snapshot", "create", store, "before"));
    move_a_year_ahead(rig);
    cli_ok(VARVE("table", "create", store, "later", "f"));
    cli_ok(VARVE("table", "put", store, "later", "row", "f:q", "old"));
    assert_string_equal(cli_ok(VARVE("table", "count", store, "logins"))->out, "0\n");
    assert_contains(cli_ok(VARVE("status", store))->out, "varve clock rewind");
    struct varve *client = NULL;
    assert_ok(varve_open(store, NULL, &client, &test_error));
    assert_true(varve_last_commit(client) / VV_NS_PER_S > time(NULL) + YEAR_S / 2);

    cli_ok(VARVE("clock", "rewind", store, "--yes"));
    cluster_rig_start(&rig->cluster);
    assert_fails_saying(varve_fix_past(client, varve_now(client), &test_error), -ETIME, "rewound");
    assert_fails_saying(varve_flush(client, &test_error), -ETIME, "rewound");
    assert_ok(varve_close(client, &test_error));
    const char *const logins =
        cli_ok(VARVE("table", "export", store, "logins", "--format", "jsonl", "--at", "before"))
            ->out;
    text_write("logins.jsonl", logins);
    cli_ok(VARVE("table", "import", store, "logins", "logins.jsonl"));
    assert_on_time(store);
    cli_ok(VARVE("table", "put", store, "later", "row", "f:q", "new"));
    assert_contains(cli_ok(VARVE("table", "get", store, "later", "row", "f:q"))->out, "new");
    cli_ok(VARVE("fsck", store));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_daemons_whose_clock_jumps_or_starts_wrong_move_nothing),
        CLI_TEST(test_commands_and_a_mount_whose_clock_is_wrong_move_nothing),
        CLI_TEST(test_master_deletes_the_snapshot_of_a_restore_after_a_day),
        CLI_TEST(test_cluster_that_is_ahead_is_rewound_and_old_clients_are_shut_out),
    };
    return RUN_TESTS(tests);
}
