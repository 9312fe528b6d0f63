/* What keeps out a node that has been fenced, and a peer without the key. */
#include <stdlib.h>
#include <unistd.h>

#include "base/env/object.h"
#include "base/thread.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "cluster/regionserver/listener.h"
#include "cluster/regionserver/peers.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/fencing.h"
#include "cluster/storage/parts.h"
#include "tests/support/mount_rig.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

static struct cluster_handle *cluster;

static int teardown(void **state) {
    cluster_handle_close(cluster);
    cluster = NULL;
    return mount_rig_teardown(state);
}

static void open_handle_without_servers(struct mount_rig *rig) {
    cluster_rig_name(&rig->cluster, rig->folder.text);
    cluster_rig_init(&rig->cluster);
    assert_ok(cluster_handle_open(rig->cluster.store.text, NULL, &cluster, &test_error));
}

static struct env *join(struct writer_id *writer, uint64_t id, uint64_t log_owner) {
    *writer = (struct writer_id){.pool = cluster->pool};
    assert_ok(
        membership_join(writer, id, ROLE_SERVER, &(struct endpoint){"127.0.0.1:1"}, &test_error));
    struct env *const env =
        env_rados_new(writer, (struct env_rados_options){.log_owner = log_owner});
    assert_non_null(env);
    return env;
}

static int append_durably(struct env *env, struct env_file *file, vv_slice bytes) {
    const int status = env->ops->append(file, bytes, &test_error);
    return status < 0 ? status : env->ops->sync(file, &test_error);
}

static void test_fenced_node_changes_neither_its_log_nor_a_manifest(void **state) {
    open_handle_without_servers(*state);
    struct writer_id first;
    struct writer_id second;
    struct env *const old = join(&first, 1, 1);
    struct env *const successor = join(&second, 2, 1);
    const struct object_name log = object_name(OBJECT_LOG, 7);
    const struct object_name manifest = object_name(OBJECT_MANIFEST, 7);
    struct env_file *writing = NULL;
    struct env_file *reading = NULL;
    assert_ok(owners_write(&first, &(struct ownership){.region = 7, .node = 1}, 1, &test_error));
    assert_ok(old->ops->create(old, log.text, &writing, &test_error));
    assert_ok(append_durably(old, writing, slice_of_string("kept")));
    assert_ok(old->ops->replace(old, manifest.text, slice_of_string("kept"), &test_error));

    uint64_t size = 0;
    assert_ok(fence_node(&second, 1, &test_error));
    assert_ok(successor->ops->open(successor, log.text, &reading, &size, &test_error));
    successor->ops->close(reading);
    assert_fails(append_durably(old, writing, slice_of_string("late")), -ENOLCK);
    assert_fails(old->ops->replace(old, manifest.text, slice_of_string("too late"), &test_error),
                 -ENOLCK);
    assert_fails(old->ops->create(old, object_name(OBJECT_LOG, 8).text, &reading, &test_error),
                 -ENOLCK);

    const char *const names[] = {log.text, manifest.text};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        assert_ok(successor->ops->open(successor, names[i], &reading, &size, &test_error));
        assert_int_equal(size, strlen("kept"));
        successor->ops->close(reading);
    }
    old->ops->close(writing);
    old->ops->destroy(old);
    successor->ops->destroy(successor);
}

static uint64_t token_on_metastore(void) {
    uint64_t token = 0;
    assert_ok(metastore_get_number(cluster->pool, METASTORE_CATALOG_LOCK, &token, &test_error));
    return token;
}

static void test_fencing_takes_the_catalog_lock_from_that_node_alone(void **state) {
    open_handle_without_servers(*state);
    struct writer_id client = {.pool = cluster->pool};
    struct writer_id holder = {.pool = cluster->pool};
    struct writer_id other = {.pool = cluster->pool};
    assert_ok(membership_join(&holder, 1, ROLE_MASTER, NULL, &test_error));
    assert_ok(membership_join(&other, 2, ROLE_SERVER, NULL, &test_error));
    assert_ok(catalog_lock_take(&holder, &test_error));
    assert_ok(fence_node(&client, other.node, &test_error));
    assert_int_equal(token_on_metastore(), fencing_token());
    assert_ok(fence_node(&client, holder.node, &test_error));
    assert_int_equal(token_on_metastore(), 0);
    assert_fails(catalog_lock_release(&holder, &test_error), -ENOLCK);

    assert_ok(catalog_lock_take(&client, &test_error));
    assert_ok(fence_node(&client, holder.node, &test_error));
    assert_ok(catalog_lock_release(&client, &test_error));
}

static void
test_file_beyond_one_object_reads_back_and_a_replaced_writer_cannot_cut_it(void **state) {
    open_handle_without_servers(*state);
    struct writer_id writer;
    struct env *const env = join(&writer, 1, 1);
    const struct object_name name = object_name(OBJECT_SORTED, 7);
    const size_t size = PART_BYTES + VV_MIB;
    uint8_t *const bytes = test_alloc(size);
    uint8_t *const end = bytes + size - 2 * VV_MIB;
    struct rng rng = rng_for_test(1);
    rng_fill(&rng, end, 2 * VV_MIB);
    struct env_file *file = NULL;
    assert_ok(env->ops->create(env, name.text, &file, &test_error));
    assert_ok(append_durably(env, file, slice_of(bytes, size)));
    env->ops->close(file);

    struct parts before;
    struct parts after;
    assert_ok(parts_find(cluster->pool, name.text, &before, &test_error));
    assert_ok(parts_take_over(cluster->pool, name.text, &after, &test_error));
    assert_fails(parts_add(cluster->pool, name.text, before.writer, 1, &test_error), -ENOLCK);

    uint64_t found = 0;
    assert_ok(env->ops->open(env, name.text, &file, &found, &test_error));
    assert_int_equal(found, size);
    assert_ok(env->ops->read(file, size - 2 * VV_MIB, bytes, 2 * VV_MIB, &test_error));
    assert_memory_equal(bytes, end, 2 * VV_MIB);
    env->ops->close(file);
    env->ops->destroy(env);
    free(bytes);
}

static int shake_hands(struct tls *tls, const struct endpoint *server) {
    int64_t deadline_ns = thread_now_ns() + VV_NS_PER_MINUTE;
    const int fd = assert_ok(tcp_connect(server, patience_until(&deadline_ns), &test_error));
    struct channel *channel = NULL;
    const int status =
        channel_open(tls, fd, CHANNEL_CLIENT, patience_until(&deadline_ns), &channel, &test_error);
    channel_close(channel);
    assert_sys(close(fd));
    return status;
}

static void test_daemons_listen_on_loopback_and_talk_only_to_the_key(void **state) {
    struct mount_rig *const rig = *state;
    mount_rig_use_cluster(rig);
    assert_ok(cluster_handle_open(rig->store.text, NULL, &cluster, &test_error));
    struct tls *stranger = NULL;
    node_list nodes = {0};
    assert_ok(tls_new(&(struct cipher_key){0}, &stranger, &test_error));
    assert_ok(membership_list(cluster->pool, &nodes, &test_error));
    assert_int_equal(nodes.len, CLUSTER_SERVERS + 1);
    for (size_t i = 0; i < nodes.len; i++) {
        assert_contains(nodes.at[i].endpoint.text, "127.0.0.1:");
        assert_fails(shake_hands(stranger, &nodes.at[i].endpoint), -EKEYREJECTED);
        assert_ok(shake_hands(cluster->tls, &nodes.at[i].endpoint));
    }
    VEC_FREE(&nodes);
    tls_free(stranger);
}

struct failing_node {
    struct clock clock;
    _Atomic int status;
};

static int answer_with_failure(void *context, struct channel *channel, const Wire__Call *call,
                               vv_error *err) {
    (void)call;
    struct failing_node *const node = context;
    vv_error failure;
    const int status = vv_fail(&failure, node->status, "the node's own trouble");
    return listener_answer(channel, &node->clock, *WIRE_NEW(answer, .status = 0), status, &failure,
                           err);
}

static void test_lease_that_lapses_during_a_call_looks_like_a_lost_reply(void **state) {
    open_handle_without_servers(*state);
    struct writer_id writer = {.pool = cluster->pool};
    struct listener *listener = NULL;
    assert_ok(listener_open(cluster->tls, "127.0.0.1:0", &listener, &test_error));
    assert_ok(membership_join(&writer, 1, ROLE_SERVER, listener_endpoint(listener), &test_error));
    struct env *const env = env_rados_new(&writer, (struct env_rados_options){0});
    assert_non_null(env);
    struct failing_node node;
    clock_init(&node.clock, env, (struct clock_state){0});
    assert_ok(listener_start(listener, answer_with_failure, &node, &test_error));
    struct peers *const peers = peers_new(cluster, &node.clock);
    assert_non_null(peers);

    static const int sent_and_heard[][2] = {{-ENOSPC, -ENOSPC}, {-ENOLCK, -ECONNABORTED}};
    for (size_t i = 0; i < VV_COUNT(sent_and_heard); i++) {
        node.status = sent_and_heard[i][0];
        struct peer_rpc rpc = {peers, 1, .deadline_ns = PEERS_FOREVER};
        assert_fails(peer_rpc_call(&rpc, WIRE_CALL(PING, .ping = wire_empty()), &test_error),
                     sent_and_heard[i][1]);
        peer_rpc_finish(&rpc);
    }
    peers_free(peers);
    listener_close(listener);
    clock_destroy(&node.clock);
    env->ops->destroy(env);
}

#define CLUSTER_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_fenced_node_changes_neither_its_log_nor_a_manifest),
        CLUSTER_TEST(test_fencing_takes_the_catalog_lock_from_that_node_alone),
        CLUSTER_TEST(test_file_beyond_one_object_reads_back_and_a_replaced_writer_cannot_cut_it),
        CLUSTER_TEST(test_daemons_listen_on_loopback_and_talk_only_to_the_key),
        CLUSTER_TEST(test_lease_that_lapses_during_a_call_looks_like_a_lost_reply),
    };
    return RUN_TESTS(tests);
}
