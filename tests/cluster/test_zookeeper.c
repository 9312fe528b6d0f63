/* How varve finds ZooKeeper, and how much it writes there. */
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/metastore/membership.h"
#include "cluster/zookeeper/session.h"
#include "tests/fs/views/shim.h"
#include "tests/tools/cli.h"

#define LOOPBACK "127.0.0.1"

enum {
    POLL_MS = 100,
    MOST_POLLS = 600,
};

/* Makes a store whose address has the shim's name for each host. */
static struct shim *init_by_name(struct mount_rig *rig) {
    struct shim *const shim = shim_start(rig);
    shim->host_address = INADDR_LOOPBACK;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    _Static_assert(sizeof LOOPBACK == sizeof SHIM_HOST, "one takes the other's place");
    for (char *at = rig->cluster.store.text; (at = strstr(at, LOOPBACK)) != NULL;)
        at = mempcpy(at, SHIM_HOST, strlen(SHIM_HOST));
    assert_contains(rig->cluster.store.text, SHIM_HOST);
    cluster_rig_init(&rig->cluster);
    return shim;
}

static void test_slow_name_server_ends_no_lease(void **state) {
    struct mount_rig *const rig = *state;
    struct shim *const shim = init_by_name(rig);
    cluster_rig_start(&rig->cluster);
    const char *const *const list =
        ARGV("sh", "-c", "$0 inspect servers $1 | awk '{print $1, $2, $4, $5}'", varve_command,
             rig->cluster.store.text);
    const struct path before = path_format("%s", cli_ok(list)->out);
    shim->lookup_delay_ms = LEASE_OF_SERVER_MS + 2000;
    for (int polls = 0; shim->slow_lookups < CLUSTER_DAEMONS; thread_sleep_ms(POLL_MS))
        assert_true(++polls < MOST_POLLS);
    shim->lookup_delay_ms = 0;
    cluster_rig_start(&rig->cluster);
    assert_string_equal(cli_ok(list)->out, before.text);
    shim_stop(shim);
}

static void test_hosts_are_found_again_when_their_address_changes(void **state) {
    struct mount_rig *const rig = *state;
    struct shim *const shim = init_by_name(rig);
    shim->host_address = INADDR_LOOPBACK + 1; /* The engines do not listen there. */
    shim->lookup_delay_ms = 1;
    const pid_t command = command_start(VARVE("inspect", "servers", rig->cluster.store.text),
                                        STDOUT_FILENO, STDERR_FILENO);
    for (int polls = 0; shim->slow_lookups <= 3; thread_sleep_ms(POLL_MS))
        assert_true(++polls < MOST_POLLS);
    shim->host_address = INADDR_LOOPBACK;
    assert_int_equal(command_wait(command), 0);
    shim_stop(shim);
}

static int32_t count_beats(struct zk_session *k, uint64_t node) {
    struct zk_znode znode;
    assert_ok(zk_get(k, metastore_key(LEASES_ZNODE "/", node).text, &znode, &test_error));
    return znode.version;
}

static void test_idle_daemons_write_only_their_leases_twice_a_second(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    struct cluster_handle *cluster = NULL;
    struct zk_session *k = NULL;
    node_list nodes = {0};
    int32_t before[CLUSTER_DAEMONS];
    assert_ok(cluster_handle_open(rig->store.text, NULL, &cluster, &test_error));
    assert_ok(zk_open(&cluster->address, &cluster->key, LEASE_OF_COMMAND_MS, &k, &test_error));
    assert_ok(membership_list(cluster->pool, &nodes, &test_error));
    assert_in_range(nodes.len, CLUSTER_SERVERS + 1, CLUSTER_DAEMONS);
    const int64_t start_ns = thread_now_ns();
    for (size_t i = 0; i < nodes.len; i++) before[i] = count_beats(k, nodes.at[i].id);
    sleep(3);
    for (size_t i = 0; i < nodes.len; i++) {
        const int32_t beats = count_beats(k, nodes.at[i].id) - before[i];
        assert_in_range(beats, 1, 2 * (thread_now_ns() - start_ns) / VV_NS_PER_S + 3);
    }
    VEC_FREE(&nodes);
    zk_close(k);
    cluster_handle_close(cluster);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CLI_TEST(test_slow_name_server_ends_no_lease),
        CLI_TEST(test_hosts_are_found_again_when_their_address_changes),
        CLI_TEST(test_idle_daemons_write_only_their_leases_twice_a_second),
    };
    return RUN_TESTS(tests);
}
