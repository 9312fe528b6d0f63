/* What a node can still change in Ceph once it has been fenced, or without the catalog lock:
 * nothing. */
#include "base/env/object.h"
#include "cluster/master/exclusive.h"
#include "cluster/master/master.h"
#include "cluster/master/recover.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/fencing.h"
#include "cluster/storage/parts.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"
#include "tests/support/wrap.h"

enum {
    PARTS = 3
};

static struct cluster_handle *cluster;
static struct writer_id node;
static struct env *env; /* The node's. */
static struct writer_id client;

static void join_anew(void) {
    static uint64_t joined;
    if (env) env->ops->destroy(env);
    node = (struct writer_id){.pool = cluster->pool};
    assert_ok(membership_join(&node, ++joined, ROLE_SERVER, NULL, &test_error));
    env = env_rados_new(&node, (struct env_rados_options){joined, .is_exclusive = true});
    assert_non_null(env);
}

static void join_new_store(struct mount_rig *rig) {
    cluster_rig_name(&rig->cluster, rig->folder.text);
    cluster_rig_init(&rig->cluster);
    assert_ok(cluster_handle_open(rig->cluster.store.text, NULL, &cluster, &test_error));
    client = (struct writer_id){.pool = cluster->pool};
    join_anew();
}

static int teardown(void **state) {
    if (env) env->ops->destroy(env);
    cluster_handle_close(cluster);
    env = NULL;
    cluster = NULL;
    return mount_rig_teardown(state);
}

static int append_durably(struct env_file *file, const char *text) {
    const int status = env->ops->append(file, slice_of_string(text), &test_error);
    return status < 0 ? status : env->ops->sync(file, &test_error);
}

static int count_key(void *count, const char *name, vv_slice value, vv_error *err) {
    (void)name, (void)value, (void)err;
    ++*(int *)count;
    return 0;
}

static int count_open_packs(void) {
    int count = 0;
    assert_ok(metastore_list(cluster->pool, "open/", count_key, &count, &test_error));
    return count;
}

static void test_fencing_by_itself_stops_appends_to_a_pack(void **state) {
    join_new_store(*state);
    const struct object_name name = object_name(OBJECT_PACK, 2);
    struct env_file *file = NULL;
    assert_ok(env->ops->create(env, object_name(OBJECT_PACK, 1).text, &file, &test_error));
    env->ops->close(file);
    assert_ok(env->ops->create(env, name.text, &file, &test_error));
    assert_ok(append_durably(file, "kept"));
    assert_int_equal(count_open_packs(), 1);

    assert_ok(fence_node(&client, node.node, &test_error));
    assert_fails(append_durably(file, "late"), -ENOLCK);
    env->ops->close(file);
    struct parts left;
    assert_ok(parts_find(cluster->pool, name.text, &left, &test_error));
    assert_int_equal(left.size, strlen("kept"));
    assert_int_equal(count_open_packs(), 0);
}

/* ---- A node that is frozen before one of its writes, and replaced meanwhile ---- */

struct file_state {
    uint32_t count;           /* Of the parts that the first tells of; 0 if that is missing. */
    int64_t sizes[PARTS + 1]; /* -1 for a missing part. */
    uint64_t writers[PARTS + 1];
};

static struct {

    int writes_left; /* Until it strikes. */
    struct object_name file;
    struct file_state seen; /* By the successor. */
} freeze;

static struct file_state look_at_file(void) {
    struct file_state found = {0};
    for (uint32_t i = 0; i <= PARTS; i++) {
        const struct metastore_key name = part_name(freeze.file.text, i);
        struct parts part = {0};
        const int status = parts_find(cluster->pool, name.text, &part, &test_error);
        assert_true(status == 0 || status == -ENOENT);
        uint64_t size = 0;
        if (status == 0)
            assert_ok(object_store_stat(cluster->pool->objects, name.text, &size, count_key,
                                        &(int){0}, &test_error));
        found.sizes[i] = status == 0 ? (int64_t)size : -1;
        found.writers[i] = part.writer;
        if (i == 0 && status == 0) found.count = part.count;
    }
    return found;
}

static int transactions;
static void (*before_transaction)(void); /* It is not called for its own. */

WRAP(int, transaction_commit, struct transaction *t, struct object_store *store,
     const char *object) {
    transactions++;
    void (*const interlude)(void) = before_transaction;
    before_transaction = NULL;
    if (interlude) interlude();
    before_transaction = interlude;
    if (freeze.writes_left > 0 && --freeze.writes_left == 0) {
        vv_error missing;
        assert_ok(fence_node(&client, node.node, &test_error));
        /* A successor need not touch a pack in order to remove a base of its deltas. */
        if (!object_parse_name(OBJECT_PACK, freeze.file.text, &(uint64_t){0}))
            (void)parts_take_over(cluster->pool, freeze.file.text, &(struct parts){0}, &missing);
        freeze.seen = look_at_file();
    }
    return REAL(transaction_commit)(t, store, object);
}

/* The node may take back a part that it has added but not yet counted. */
static void assert_as_the_successor_saw_it(void) {
    const struct file_state now = look_at_file();
    assert_int_equal(now.count, freeze.seen.count);
    for (uint32_t i = 0; i <= PARTS; i++) {
        if (i >= now.count && now.sizes[i] < 0) continue;
        assert_int_equal(now.sizes[i], freeze.seen.sizes[i]);
        assert_int_equal(now.writers[i], freeze.seen.writers[i]);
    }
}

enum origin {
    IS_MISSING,
    HAS_PARTS,
    HAS_NO_WRITER, /* As after `rados put`. */
};

static void put_file(enum origin origin, struct parts *out) {
    if (origin == HAS_NO_WRITER) {
        struct transaction *const t = transaction_new();
        transaction_add(t, (struct step){STEP_REPLACE, .value = slice_of_string("foreign")});
        assert_int_equal(transaction_commit(t, cluster->pool->objects, freeze.file.text), 0);
    } else if (origin == HAS_PARTS) {
        assert_ok(parts_create(&node, freeze.file.text, out, &test_error));
        for (uint32_t i = 1; i < PARTS; i++)
            assert_ok(parts_add(cluster->pool, freeze.file.text, out->writer, i, &test_error));
    }
}

typedef int file_change(const char *name, const struct parts *parts);

/* Freezes it before its first write, then before its second, and so on until it gets through. */
static void sweep(enum object_kind kind, enum origin origin, file_change *change) {
    static uint64_t files;
    for (int nth = 1;; nth++) {
        struct parts parts = {0};
        join_anew();
        freeze.file = object_name(kind, ++files);
        put_file(origin, &parts);
        freeze.writes_left = nth;

        const int status = change(freeze.file.text, &parts);
        if (freeze.writes_left > 0) {
            freeze.writes_left = 0;
            assert_ok(status);
            assert_true(nth > 1);
            return;
        }
        assert_as_the_successor_saw_it();
    }
}

static int close_opened(int status, struct env_file *const *file) {
    if (status == 0) env->ops->close(*file);
    return status;
}

static int create(const char *name, const struct parts *parts) {
    (void)parts;
    struct env_file *file = NULL;
    return close_opened(env->ops->create(env, name, &file, &test_error), &file);
}

static int add_part(const char *name, const struct parts *parts) {
    return parts_add(cluster->pool, name, parts->writer, PARTS, &test_error);
}

static int resume(const char *name, const struct parts *parts) {
    (void)parts;
    struct env_file *file = NULL;
    return close_opened(env->ops->resume(env, name, 1, &file, &test_error), &file);
}

static int replace(const char *name, const struct parts *parts) {
    (void)parts;
    return env->ops->replace(env, name, slice_of_string("new"), &test_error);
}

static int remove_file(const char *name, const struct parts *parts) {
    (void)parts;
    return env->ops->remove(env, name, &test_error);
}

static void test_fenced_node_leaves_no_new_object(void **state) {
    join_new_store(*state);
    sweep(OBJECT_SORTED, IS_MISSING, create);
    sweep(OBJECT_PACK, IS_MISSING, create);
    sweep(OBJECT_PACK_INDEX, IS_MISSING, replace);
    sweep(OBJECT_SORTED, HAS_PARTS, add_part);
}

static void test_fenced_node_removes_and_cuts_no_part_of_a_file(void **state) {
    join_new_store(*state);
    file_change *const changes[] = {remove_file, replace, resume};
    for (size_t i = 0; i < VV_COUNT(changes); i++) {
        sweep(OBJECT_SORTED, HAS_PARTS, changes[i]);
        sweep(OBJECT_SORTED, HAS_NO_WRITER, changes[i]);
    }
}

static void test_fencing_by_itself_stops_the_replacing_of_a_pack(void **state) {
    join_new_store(*state);
    sweep(OBJECT_PACK, HAS_NO_WRITER, replace);
}

/* ---- The catalog lock ---- */

static void test_what_all_share_is_changed_only_with_the_catalog_lock(void **state) {
    enum {
        UNOWNED = 1, /* As the catalog's region is. */
        OWNED = 2,
    };
    join_new_store(*state);
    const struct object_name unowned = object_name(OBJECT_MANIFEST, UNOWNED);
    const enum object_kind shared[] = {OBJECT_ROOT, OBJECT_RULES, OBJECT_KEY, OBJECT_LOSS_RECORDS,
                                       OBJECT_ERASURES};
    for (size_t i = 0; i < VV_COUNT(shared); i++)
        assert_fails(replace(object_name(shared[i], 0).text, NULL), -EPERM);
    assert_fails(owners_delete(&node, OWNED, &test_error), -EPERM);
    assert_fails(replace(unowned.text, NULL), -EAGAIN);
    assert_fails(remove_file(unowned.text, NULL), -EAGAIN);
    assert_ok(owners_write(&node, &(struct ownership){.region = OWNED, .node = node.node}, 1,
                           &test_error));
    assert_ok(replace(object_name(OBJECT_MANIFEST, OWNED).text, NULL));

    assert_ok(catalog_lock_take(&node, &test_error));
    assert_ok(replace(unowned.text, NULL));
    assert_ok(catalog_lock_revoke(&client, fencing_token(), &test_error));
    assert_fails(replace(unowned.text, NULL), -EAGAIN);
    assert_fails(catalog_lock_release(&node, &test_error), -EAGAIN);
}

static void test_joining_is_one_change_and_so_cannot_die_with_the_catalog_lock(void **state) {
    join_new_store(*state);
    transactions = 0;
    join_anew();
    assert_int_equal(transactions, 1);
}

static int catalog_lock_reads;

WRAP(int, object_store_get_key, struct object_store *store, const char *object, const char *key,
     key_visitor *visit, void *context, vv_error *err) {
    catalog_lock_reads += strcmp(key, METASTORE_CATALOG_LOCK) == 0;
    return REAL(object_store_get_key)(store, object, key, visit, context, err);
}

static void test_taking_exclusive_access_does_not_wait_for_a_dead_nodes_catalog_lock(void **state) {
    struct mount_rig *const rig = *state;
    join_new_store(rig);
    assert_ok(catalog_lock_take(&node, &test_error)); /* It has no lease, and so counts as dead. */
    struct exclusive *exclusive = NULL;
    const struct exclusive_options options = {.use = EXCLUSIVE_TO_CHANGE};
    catalog_lock_reads = 0;
    const int status = exclusive_open(rig->cluster.store.text, &options, &exclusive, &test_error);
    exclusive_close(exclusive);
    assert_ok(status);
    assert_fails(catalog_lock_release(&node, &test_error), -ENOLCK);
    assert_int_equal(catalog_lock_reads, 0);
}

/* ---- The order in which the master fences. Nodes without a lease count as dead. ---- */

static struct lease *open_lease(void) {
    struct lease *lease = NULL;
    assert_ok(
        lease_open(&cluster->address, &cluster->key, LEASE_OF_COMMAND_MS, &lease, &test_error));
    return lease;
}

static struct {
    int transactions_left; /* Of the master's, until it wakes. */
    struct env_file *pack;
} zombie;

/* It gets as far as what is not yet fenced lets it. */
static void wake_zombie_if_due(void) {
    static uint64_t packs;
    if (--zombie.transactions_left != 0) return;
    (void)catalog_lock_take(&node, &test_error);
    (void)env->ops->create(env, object_name(OBJECT_PACK, ++packs).text, &zombie.pack, &test_error);
}

static void
test_node_that_wakes_at_any_step_of_its_fencing_keeps_no_lock_and_no_pack(void **state) {
    join_new_store(*state);
    struct lease *const lease = open_lease();
    int opened = 0;
    for (int nth = 1; zombie.transactions_left <= 0; nth++) {
        assert_ok(fence_and_remove_node(&client, node.node, &test_error));
        join_anew();
        struct env_file *earlier = NULL;
        assert_ok(env->ops->create(env, object_name(OBJECT_PACK, 100 + node.node).text, &earlier,
                                   &test_error));
        zombie.transactions_left = nth;
        zombie.pack = NULL;
        before_transaction = wake_zombie_if_due;
        const int status = recover_fence_dead(&client, lease, NULL, &test_error);
        before_transaction = NULL;
        assert_ok(status);

        uint64_t token = 0;
        assert_ok(metastore_get_number(cluster->pool, METASTORE_CATALOG_LOCK, &token, &test_error));
        assert_int_equal(token, 0);
        if (fencing_token()) assert_fails(catalog_lock_release(&node, &test_error), -ENOLCK);
        assert_fails(append_durably(earlier, "late"), -ENOLCK);
        env->ops->close(earlier);
        if (!zombie.pack) continue;
        opened++;
        assert_fails(append_durably(zombie.pack, "late"), -ENOLCK);
        env->ops->close(zombie.pack);
    }
    assert_int_equal(opened, 1); /* Before the master's first step. */
    lease_close(lease);
}

enum {
    DEAD_NODES = 3
};

/* Counts the dead nodes that are still in the membership, and those of them that are not fenced. */
static size_t count_dead(size_t *unfenced) {
    node_list nodes = {0};
    size_t listed = 0;
    assert_ok(membership_list(cluster->pool, &nodes, &test_error));
    for (size_t i = 0; i < nodes.len; i++) {
        listed += nodes.at[i].role == ROLE_SERVER;
        *unfenced += nodes.at[i].role == ROLE_SERVER && !nodes.at[i].is_fenced;
    }
    VEC_FREE(&nodes);
    return listed;
}

static void assert_none_recovered_or_all_fenced(void) {
    size_t unfenced = 0;
    assert_true(count_dead(&unfenced) == DEAD_NODES || unfenced == 0);
}

static void test_master_fences_every_dead_node_before_it_recovers_any(void **state) {
    join_new_store(*state);
    for (int i = 1; i < DEAD_NODES; i++) join_anew();
    struct master m = {.lease = open_lease(),
                       .mu = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    assert_ok(client_new(cluster, &(struct varve_options){0}, &m.client, &test_error));
    assert_ok(
        membership_join(&m.client->writer, lease_id(m.lease), ROLE_MASTER, NULL, &test_error));
    before_transaction = assert_none_recovered_or_all_fenced;
    const int status = master_fail_over(&m, &test_error);
    before_transaction = NULL;
    assert_ok(status);
    assert_int_equal(count_dead(&(size_t){0}), 0);
    assert_ok(varve_close(client_handle(m.client), &test_error));
    lease_close(m.lease);
}

static struct {
    bool are_coming;
    struct lease *leases[2];
    size_t count;
} newcomers;

/* A node joins just after each look at the leases. */
WRAP(int, zk_list, struct zk_session *k, const char *znode, object_ids *out, vv_error *err) {
    const int status = REAL(zk_list)(k, znode, out, err);
    if (!newcomers.are_coming) return status;
    assert_true(newcomers.count < VV_COUNT(newcomers.leases));
    const struct lease *const lease = newcomers.leases[newcomers.count++] = open_lease();
    assert_ok(membership_join(&(struct writer_id){.pool = cluster->pool}, lease_id(lease),
                              ROLE_SERVER, NULL, &test_error));
    return status;
}

static void test_master_does_not_fence_a_node_that_joins_while_it_looks(void **state) {
    join_new_store(*state);
    struct lease *const lease = open_lease();
    node_list dead = {0};
    newcomers.are_coming = true;
    const int status = recover_fence_dead(&client, lease, &dead, &test_error);
    newcomers.are_coming = false;
    assert_ok(status);
    assert_int_equal(dead.len, 1);
    assert_int_equal(dead.at[0].id, node.node);
    assert_true(newcomers.count > 0);
    while (newcomers.count > 0) lease_close(newcomers.leases[--newcomers.count]);
    VEC_FREE(&dead);
    lease_close(lease);
}

#define CLUSTER_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        CLUSTER_TEST(test_fencing_by_itself_stops_appends_to_a_pack),
        CLUSTER_TEST(test_fenced_node_leaves_no_new_object),
        CLUSTER_TEST(test_fenced_node_removes_and_cuts_no_part_of_a_file),
        CLUSTER_TEST(test_fencing_by_itself_stops_the_replacing_of_a_pack),
        CLUSTER_TEST(test_what_all_share_is_changed_only_with_the_catalog_lock),
        CLUSTER_TEST(test_joining_is_one_change_and_so_cannot_die_with_the_catalog_lock),
        CLUSTER_TEST(test_taking_exclusive_access_does_not_wait_for_a_dead_nodes_catalog_lock),
        CLUSTER_TEST(test_node_that_wakes_at_any_step_of_its_fencing_keeps_no_lock_and_no_pack),
        CLUSTER_TEST(test_master_fences_every_dead_node_before_it_recovers_any),
        CLUSTER_TEST(test_master_does_not_fence_a_node_that_joins_while_it_looks),
    };
    return RUN_TESTS(tests);
}
