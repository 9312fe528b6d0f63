/* What the master does of its own accord. */
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/metastore/membership.h"
#include "cluster/regionserver/listener.h"
#include "cluster/zookeeper/lease.h"
#include "tests/tools/cli.h"

enum {
    POLL_MS = 100,
    MOST_POLLS = 600,
    VALUE_BYTES = 4000,
};

#define AWAIT(condition)                                                                           \
    for (int polls = 0; !(condition); thread_sleep_ms(POLL_MS)) assert_true(++polls < MOST_POLLS)

/* A node that takes forever to flush, which is the first thing that a collection asks of it. */
static struct {
    struct cluster_handle *cluster;
    struct lease *lease;
    struct listener *listener;
    _Atomic bool is_flushing;
    _Atomic bool is_leaving;
} laggard;

static int answer_all_but_flush(void *context, struct channel *channel, const Wire__Call *call,
                                vv_error *err) {
    (void)context;
    while (call->kind_case == WIRE__CALL__KIND_FLUSH && !laggard.is_leaving) {
        laggard.is_flushing = true;
        thread_sleep_ms(POLL_MS);
    }
    Wire__Answer answer;
    wire__answer__init(&answer);
    answer.message = wire_string("");
    answer.timestamp = call->timestamp;
    int64_t deadline_ns = thread_now_ns() + VV_NS_PER_MINUTE;
    return channel_send(channel, &answer.base, patience_until(&deadline_ns), err);
}

static void start_laggard(const char *store) {
    assert_ok(cluster_handle_open(store, NULL, &laggard.cluster, &test_error));
    assert_ok(lease_open(&laggard.cluster->address, &laggard.cluster->key, LEASE_OF_COMMAND_MS,
                         &laggard.lease, &test_error));
    assert_ok(listener_open(laggard.cluster->tls, "127.0.0.1", &laggard.listener, &test_error));
    assert_ok(listener_start(laggard.listener, answer_all_but_flush, NULL, &test_error));
    assert_ok(membership_join(&(struct writer_id){.pool = laggard.cluster->pool},
                              lease_id(laggard.lease), ROLE_MOUNT,
                              listener_endpoint(laggard.listener), &test_error));
}

static int teardown_laggard(void **state) {
    laggard.is_leaving = true;
    listener_close(laggard.listener);
    lease_close(laggard.lease);
    cluster_handle_close(laggard.cluster);
    return cli_teardown(state);
}

static void test_server_that_joins_gets_regions_while_a_collection_drags_on(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    cli_ok(VARVE("table", "create", rig->store.text, "t", "f"));
    cli_ok(VARVE("table", "split", rig->store.text, "t", "b", "c", "d", "e", "f"));
    assert_int_equal(cluster_rig_end(&rig->cluster, 0, SIGTERM), 0);
    start_laggard(rig->store.text);
    const pid_t gc = command_start(VARVE("gc", rig->store.text), STDOUT_FILENO, STDERR_FILENO);
    AWAIT(laggard.is_flushing);
    cluster_rig_start(&rig->cluster);
    AWAIT(cluster_rig_census(&rig->cluster).regions[0] > 0);
    assert_sys(kill(gc, SIGKILL));
    assert_int_equal(command_wait(gc), COMMAND_SIGNALLED + SIGKILL);
}

static size_t count_regions(const char *store) {
    size_t count = 0;
    for (const char *at = cli_ok(VARVE("table", "splits", store, "t"))->out; *at; at++)
        count += *at == '\n';
    return count;
}

static void test_regions_that_have_shrunk_are_merged_across_servers(void **state) {
    struct mount_rig *const rig = *state;
    rig->cluster.region_size = "64K";
    mount_rig_use_cluster(rig);
    const char *const store = rig->store.text;
    cli_ok(ARGV(
        "sh", "-ec",
        "echo k,v >rows.csv; head -c 300000 /dev/urandom | base64 | nl -ba -s, -nrz >>rows.csv"));
    cli_ok(VARVE("table", "create", store, "t", "f"));
    cli_ok(VARVE("table", "import", store, "t", "rows.csv", "--key", "k", "--family", "f"));
    cli_ok(VARVE("table", "compact", store, "t"));
    AWAIT(count_regions(store) > CLUSTER_SERVERS);

    cli_ok(VARVE("table", "truncate", store, "t"));
    cli_ok(VARVE("table", "put", store, "t", "kept", "f:q", "v"));
    cli_ok(VARVE("retain", store, "all:0", "--yes"));
    cli_ok(VARVE("gc", store));
    AWAIT(count_regions(store) == 1);
    assert_string_equal(cli_ok(VARVE("table", "count", store, "t"))->out, "1\n");
    cli_ok(VARVE("fsck", store));
}

/* Gives each row a value of that letter, and a blob if `as_blobs`. */
static void fill_rows(struct varve *db, struct varve_table *table, int rows, char letter,
                      bool as_blobs) {
    char value[VALUE_BYTES];
    memset(value, letter, sizeof value);
    struct varve_batch *batch = NULL;
    assert_ok(varve_batch_new(db, &batch, &test_error));
    for (int i = 0; i < rows; i++)
        (as_blobs ? varve_put_blob
                  : varve_put)(batch, table, &(struct varve_column){.row = slice_of(&i, sizeof i)},
                               VARVE_AUTO_VERSION, slice_of(value, sizeof value));
    assert_ok(varve_batch_commit(batch, NULL, &test_error));
    varve_batch_free(batch);
}

static void assert_scan_outlasts_a_new_policy(struct mount_rig *rig, int rows, bool as_blobs) {
    mount_rig_use_cluster(rig);
    cli_ok(VARVE("table", "create", rig->store.text, "t", "f"));
    struct varve *db = NULL;
    struct varve_table *table = NULL;
    struct varve_scan *scan = NULL;
    assert_ok(varve_open(rig->store.text, NULL, &db, &test_error));
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    fill_rows(db, table, rows, 'a', as_blobs);
    assert_ok(varve_scan_open(table, &(struct varve_query){0}, &scan, &test_error));
    fill_rows(db, table, rows, 'b', as_blobs);
    cli_ok(VARVE("retain", rig->store.text, "all:0", "--yes"));
    cli_ok(VARVE("gc", rig->store.text));

    struct varve_cell cell;
    for (; assert_ok(varve_scan_next(scan, &cell, &test_error)); rows--) {
        uint8_t letter = cell.is_blob ? 0 : cell.value.ptr[0];
        if (cell.is_blob) assert_ok(varve_blob_read(db, &cell.blob, 0, 1, &letter, &test_error));
        assert_int_equal(letter, 'a');
    }
    assert_int_equal(rows, 0);
    varve_scan_close(scan);
    assert_ok(varve_close(db, &test_error));
}

static void test_long_scan_keeps_its_time_when_another_client_collects_at_once(void **state) {
    assert_scan_outlasts_a_new_policy(*state, 100, false);
}

static void test_short_scan_keeps_its_blobs_when_another_client_collects_at_once(void **state) {
    assert_scan_outlasts_a_new_policy(*state, 1, true);
}

static void test_max_spares_recent_history_and_shows_in_status(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    cli_ok(ARGV("sh", "-ec",
                "$0 table create $1 t f; $0 retain $1 all:48h+max:100K --yes;"
                "$0 table put $1 t report f:q only;"
                "then=$($0 status $1 | sed -n 's/^last commit  //p');"
                "$0 table delete $1 t report;"
                "head -c 1M /dev/urandom | base64 -w0 | sed 's/^/k,v\\nfilm,/' >film.csv;"
                "$0 table import $1 t film.csv --key k --family f;"
                "$0 gc $1; $0 table get $1 t report f:q --at $then;"
                "$0 status $1 | grep 'over its max';"
                "$0 table delete $1 t film; $0 gc $1; $0 status $1 | grep 'over its max'",
                varve_command, rig->store.text));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            test_server_that_joins_gets_regions_while_a_collection_drags_on, cli_setup,
            teardown_laggard),
        CLI_TEST(test_regions_that_have_shrunk_are_merged_across_servers),
        CLI_TEST(test_max_spares_recent_history_and_shows_in_status),
        CLI_TEST(test_long_scan_keeps_its_time_when_another_client_collects_at_once),
        CLI_TEST(test_short_scan_keeps_its_blobs_when_another_client_collects_at_once),
    };
    return RUN_TESTS(tests);
}
