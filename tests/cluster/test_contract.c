/* What varve relies on in Ceph and ZooKeeper. It runs on the real ones and on their in-memory
 * forms, so that the two cannot drift apart. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/thread.h"
#include "cluster/rados/object_store.h"
#include "cluster/zookeeper/session.h"
#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

#define OBJECT "object"
#define STEP(kind, name, text) ((struct step){kind, name, slice_of_string(text), 0})
#define WRITE(text, at) ((struct step){STEP_WRITE, NULL, slice_of_string(text), at})
#define BARE(kind) STEP(kind, NULL, "")
#define COMMIT(...)                                                                                \
    commit((const struct step[]){__VA_ARGS__}, VV_COUNT(((const struct step[]){__VA_ARGS__})))

enum {
    SHORT_SESSION_MS = 4000,
    LONG_SESSION_MS = 20 * 1000,
    POLL_MS = 50,
    MOST_POLLS = 1200,
};

static struct address address;
static struct cluster_key key;
static struct object_store *store;
static struct zk_session *sessions[2];
static struct buf seen; /* What the last visits or read gave. */

static int setup(void **state) {
    const int status = mount_rig_setup(state);
    struct mount_rig *const rig = *state;
    cluster_rig_name(&rig->cluster, rig->folder.text);
    assert_ok(address_parse(rig->cluster.store.text, &address, NULL, &test_error));
    assert_ok(cluster_key_load(getenv("VARVE_CLUSTER_KEY"), true, &key, &test_error));
    return status;
}

static int teardown(void **state) {
    object_store_close(store);
    store = NULL;
    for (size_t i = 0; i < VV_COUNT(sessions); i++) {
        zk_close(sessions[i]);
        sessions[i] = NULL;
    }
    buf_free(&seen);
    return mount_rig_teardown(state);
}

/* ---- The object store ---- */

static void open_store(const char *name_space) {
    const struct credentials credentials = credentials_complete(NULL);
    object_store_close(store);
    store = NULL;
    assert_ok(object_store_open(CLUSTER_POOL, name_space, &credentials, &store, &test_error));
}

static struct transaction *build(const struct step *steps, size_t count) {
    struct transaction *const t = transaction_new();
    for (size_t i = 0; i < count; i++) transaction_add(t, steps[i]);
    return t;
}

static int commit(const struct step *steps, size_t count) {
    return transaction_commit(build(steps, count), store, OBJECT);
}

static int note(void *context, const char *name, vv_slice value, vv_error *err) {
    (void)context, (void)err;
    buf_put(&seen, slice_of_string(name));
    buf_put_u8(&seen, '=');
    buf_put(&seen, value);
    buf_put_u8(&seen, ' ');
    return 0;
}

static void assert_seen(const char *text) {
    assert_slice_equal(buf_slice(&seen), slice_of_string(text));
    buf_clear(&seen);
}

static void assert_bytes(vv_slice wanted) {
    char bytes[64];
    assert_int_equal(object_store_read(store, OBJECT, 0, bytes, sizeof bytes), wanted.len);
    assert_slice_equal(slice_of(bytes, wanted.len), wanted);
}

static void test_missing_object_is_told_from_an_empty_one(void **state) {
    (void)state;
    open_store(address.name);
    char byte = 0;
    uint64_t size = 1;
    assert_int_equal(object_store_read(store, OBJECT, 0, &byte, 1), -ENOENT);
    assert_fails(object_store_stat(store, OBJECT, &size, note, NULL, &test_error), -ENOENT);
    assert_fails(object_store_get_key(store, OBJECT, "k", note, NULL, &test_error), -ENOENT);
    assert_fails(object_store_list_keys(store, OBJECT, "", note, NULL, &test_error), -ENOENT);
    assert_int_equal(COMMIT(BARE(STEP_REQUIRE_OBJECT), WRITE("late", 0)), -ENOENT);
    assert_int_equal(COMMIT(BARE(STEP_REMOVE)), -ENOENT);

    assert_int_equal(COMMIT(BARE(STEP_CREATE)), 0);
    assert_int_equal(COMMIT(BARE(STEP_CREATE), WRITE("again", 0)), -EEXIST);
    assert_ok(object_store_stat(store, OBJECT, &size, note, NULL, &test_error));
    assert_int_equal(size, 0);
    assert_ok(object_store_get_key(store, OBJECT, "k", note, NULL, &test_error));
    assert_seen("");
}

static void test_bytes_are_written_cut_replaced_and_removed(void **state) {
    (void)state;
    open_store(address.name);
    assert_int_equal(COMMIT(WRITE("ab", 0), STEP(STEP_SET_KEY, "k", "v")), 0);
    assert_int_equal(COMMIT(WRITE("ef", 4)), 0);
    assert_bytes(slice_of("ab\0\0ef", 6));
    char bytes[4];
    assert_int_equal(object_store_read(store, OBJECT, 5, bytes, sizeof bytes), 1);
    assert_int_equal(object_store_read(store, OBJECT, 9, bytes, sizeof bytes), 0);
    assert_int_equal(COMMIT(((struct step){STEP_TRUNCATE, .offset = 1})), 0);
    assert_int_equal(COMMIT(((struct step){STEP_TRUNCATE, .offset = 2})), 0);
    assert_bytes(slice_of("a\0", 2));
    assert_int_equal(COMMIT(STEP(STEP_SET_ATTRIBUTE, "a", "1")), 0);
    assert_int_equal(COMMIT(STEP(STEP_REPLACE, NULL, "x")), 0);
    assert_bytes(slice_of_string("x"));
    assert_int_equal(COMMIT(STEP(STEP_REQUIRE_ATTRIBUTE, "a", "1"), BARE(STEP_REMOVE)), 0);

    assert_int_equal(COMMIT(BARE(STEP_CREATE)), 0);
    assert_ok(object_store_stat(store, OBJECT, &(uint64_t){0}, note, NULL, &test_error));
    assert_ok(object_store_list_keys(store, OBJECT, "", note, NULL, &test_error));
    assert_seen("");
}

static void test_transaction_whose_requirement_fails_changes_nothing(void **state) {
    (void)state;
    open_store(address.name);
    assert_int_equal(COMMIT(WRITE("old", 0), STEP(STEP_SET_ATTRIBUTE, "writer", "1"),
                            STEP(STEP_SET_KEY, "alive", "yes")),
                     0);
    const struct step failing[] = {
        STEP(STEP_REQUIRE_ATTRIBUTE, "writer", "2"), STEP(STEP_REQUIRE_ATTRIBUTE, "writer", ""),
        STEP(STEP_REQUIRE_ATTRIBUTE, "other", "1"),  STEP(STEP_REQUIRE_KEY, "alive", "ye"),
        STEP(STEP_REQUIRE_KEY, "alive", ""),         STEP(STEP_REQUIRE_KEY, "other", "yes"),
        STEP(STEP_REQUIRE_ANY_VALUE, "other", "")};
    for (size_t i = 0; i < VV_COUNT(failing); i++)
        assert_int_equal(COMMIT(STEP(STEP_SET_KEY, "new", "v"), failing[i], WRITE("new", 0)),
                         -ECANCELED);
    assert_bytes(slice_of_string("old"));
    assert_ok(object_store_list_keys(store, OBJECT, "", note, NULL, &test_error));
    assert_seen("alive=yes ");

    assert_int_equal(
        COMMIT(STEP(STEP_REQUIRE_ATTRIBUTE, "writer", "1"),
               STEP(STEP_REQUIRE_ATTRIBUTE, "other", ""), STEP(STEP_REQUIRE_KEY, "alive", "yes"),
               STEP(STEP_REQUIRE_KEY, "other", ""), STEP(STEP_REQUIRE_ANY_VALUE, "alive", ""),
               STEP(STEP_SET_KEY, "alive", ""), STEP(STEP_SET_ATTRIBUTE, "writer", "2"),
               WRITE("newer", 0)),
        0);
    uint64_t size = 0;
    assert_ok(object_store_stat(store, OBJECT, &size, note, NULL, &test_error));
    assert_ok(object_store_list_keys(store, OBJECT, "", note, NULL, &test_error));
    assert_seen("writer=2 ");
    assert_int_equal(size, strlen("newer"));
}

/* Each requires what the one before has set. One that has been fenced fails from then on. */
static void test_transactions_under_way_are_applied_in_order(void **state) {
    (void)state;
    open_store(address.name);
    assert_int_equal(COMMIT(STEP(STEP_SET_ATTRIBUTE, "n", "0")), 0);
    struct completion *started[20];
    for (unsigned i = 0; i < VV_COUNT(started); i++) {
        const struct path before = path_format("%u", i);
        const struct path after = path_format("%u", i < 9 ? i + 1 : 0);
        const struct step steps[] = {STEP(STEP_REQUIRE_ATTRIBUTE, "n", before.text),
                                     STEP(STEP_SET_ATTRIBUTE, "n", after.text),
                                     WRITE(before.text, i)};
        assert_int_equal(
            transaction_start(build(steps, VV_COUNT(steps)), store, OBJECT, &started[i]), 0);
    }
    for (size_t i = VV_COUNT(started); i-- > 0;) {
        assert_int_equal(completion_wait(started[i]), i < 10 ? 0 : -ECANCELED);
        completion_free(started[i]);
    }
    char bytes[16];
    assert_int_equal(object_store_start_read(store, OBJECT, 0, bytes, sizeof bytes, started), 0);
    for (int i = 0; i < 2; i++) assert_int_equal(completion_wait(started[0]), 10);
    assert_true(completion_is_done(started[0]));
    completion_free(started[0]);
    assert_memory_equal(bytes, "0123456789", 10);
}

static int count_in_order(void *count, const char *name, vv_slice value, vv_error *err) {
    (void)value;
    return strtol(name, NULL, 10) == (*(int *)count)++ ? 0 : vv_fail(err, -EINVAL, "%s", name);
}

static int stop_at_once(void *count, const char *name, vv_slice value, vv_error *err) {
    (void)name, (void)value, (void)err;
    return ++*(int *)count;
}

static void test_keys_are_listed_in_order_by_prefix_however_many(void **state) {
    enum {
        KEYS = 2500
    };
    (void)state;
    open_store(address.name);
    struct transaction *const t = transaction_new();
    for (int i = KEYS; i-- > 0;)
        transaction_add(t, STEP(STEP_SET_KEY, path_format("k/%05d", i).text, "v"));
    transaction_add(t, STEP(STEP_SET_KEY, "k", "before"));
    transaction_add(t, STEP(STEP_SET_KEY, "l", "after"));
    assert_int_equal(transaction_commit(t, store, OBJECT), 0);
    int count = 0;
    assert_ok(object_store_list_keys(store, OBJECT, "k/", count_in_order, &count, &test_error));
    assert_int_equal(count, KEYS);
    assert_int_equal(
        object_store_list_keys(store, OBJECT, "k/", stop_at_once, &(int){0}, &test_error), 1);
    assert_ok(object_store_get_key(store, OBJECT, "k", note, NULL, &test_error));
    assert_seen("k=before ");
}

static int sum_sizes(void *sum, const char *name, uint64_t size, vv_error *err) {
    *(uint64_t *)sum += size;
    return strtoul(name, NULL, 10) == size ? 0 : vv_fail(err, -EINVAL, "%s has another size", name);
}

static void test_listing_has_every_object_of_one_store_with_its_size(void **state) {
    enum {
        OBJECTS = 150
    };
    (void)state;
    open_store(path_format("%s2", address.name).text);
    assert_int_equal(COMMIT(WRITE("of another store", 0)), 0);
    open_store(address.name);
    for (unsigned i = 1; i <= OBJECTS; i++)
        assert_int_equal(
            transaction_commit(build(&WRITE("x", i - 1), 1), store, path_format("%u", i).text), 0);
    uint64_t sum = 0;
    assert_ok(object_store_list(store, sum_sizes, &sum, &test_error));
    assert_int_equal(sum, OBJECTS * (OBJECTS + 1) / 2);
}

/* ---- ZooKeeper ---- */

static void open_sessions(void) {
    for (size_t i = 0; i < VV_COUNT(sessions); i++)
        assert_ok(zk_open(&address, &key, LONG_SESSION_MS, &sessions[i], &test_error));
    assert_ok(zk_create(sessions[0], "", "root", ZK_PERSISTENT, &test_error));
}

/* A read is sure to be up to date only after a write by the same session. */
static int get_latest(struct zk_session *k, const char *znode, struct zk_znode *out) {
    assert_ok(zk_touch(k, "", &test_error));
    return zk_get(k, znode, out, &test_error);
}

static void test_znodes_have_parents_versions_and_children(void **state) {
    (void)state;
    open_sessions();
    struct zk_session *const k = sessions[0];
    struct zk_znode znode;
    object_ids children = {0};
    assert_fails(zk_get(k, "dir", &znode, &test_error), -ENOENT);
    assert_fails(zk_touch(k, "dir", &test_error), -ENOENT);
    assert_fails(zk_list(k, "dir", &children, &test_error), -ENOENT);
    assert_fails(zk_create(k, "dir/1", "", ZK_PERSISTENT, &test_error), -ENOENT);
    assert_ok(zk_create(k, "dir", "first", ZK_PERSISTENT, &test_error));
    assert_fails(zk_create(k, "dir", "again", ZK_PERSISTENT, &test_error), -EEXIST);
    assert_ok(zk_set_if(k, "dir", 0, "second", &test_error));
    assert_ok(zk_set_if(k, "dir", 0, "stale", &test_error));
    assert_ok(zk_release(k, "dir", &test_error));
    assert_ok(zk_get(k, "dir", &znode, &test_error));
    assert_string_equal(znode.text, "second");
    assert_int_equal(znode.version, 1);
    assert_false(znode.is_ours);

    assert_ok(zk_touch(k, "dir", &test_error));
    assert_ok(zk_create(k, "dir/10", "", ZK_EPHEMERAL, &test_error));
    assert_ok(zk_create(k, "dir/f", "", ZK_PERSISTENT, &test_error));
    assert_ok(zk_get(k, "dir", &znode, &test_error));
    assert_int_equal(znode.version, 2);
    assert_ok(zk_list(k, "dir", &children, &test_error));
    assert_int_equal(children.len, 2);
    assert_memory_equal(children.at, ((uint64_t[]){0xf, 0x10}), 2 * sizeof(uint64_t));
    VEC_FREE(&children);
}

static void test_ephemeral_znode_belongs_to_one_session_and_ends_with_it(void **state) {
    (void)state;
    open_sessions();
    struct zk_znode znode;
    for (int i = 0; i < 2; i++)
        assert_ok(zk_create(sessions[0], "lock", "0", ZK_EPHEMERAL, &test_error));
    assert_fails(zk_create(sessions[1], "lock", "1", ZK_EPHEMERAL, &test_error), -EEXIST);
    assert_ok(zk_release(sessions[1], "lock", &test_error));
    assert_ok(get_latest(sessions[1], "lock", &znode));
    assert_false(znode.is_ours);
    assert_ok(get_latest(sessions[0], "lock", &znode));
    assert_true(znode.is_ours);
    for (int i = 0; i < 2; i++) assert_ok(zk_release(sessions[0], "lock", &test_error));

    assert_ok(zk_create(sessions[1], "lock", "1", ZK_EPHEMERAL, &test_error));
    zk_close(sessions[1]);
    sessions[1] = NULL;
    assert_fails(get_latest(sessions[0], "lock", &znode), -ENOENT);
}

static void test_another_key_is_refused(void **state) {
    (void)state;
    open_sessions();
    zk_close(sessions[1]);
    sessions[1] = NULL;
    const struct cluster_key other = {.for_zookeeper = "varve:other"};
    assert_ok(zk_open(&address, &other, LONG_SESSION_MS, &sessions[1], &test_error));
    assert_fails(zk_touch(sessions[1], "", &test_error), -EACCES);
    assert_fails(zk_get(sessions[1], "", &(struct zk_znode){0}, &test_error), -EACCES);
    assert_fails(zk_create(sessions[1], "lock", "", ZK_EPHEMERAL, &test_error), -EACCES);
}

/* Stays idle for longer than its session's timeout, and then freezes itself. */
static bool hold_lock_and_freeze(int unused) {
    (void)unused;
    struct zk_session *k = NULL;
    vv_error err;
    if (zk_open(&address, &key, SHORT_SESSION_MS, &k, &err) < 0 ||
        zk_create(k, "", "", ZK_PERSISTENT, &err) < 0 ||
        zk_create(k, "lock", "", ZK_EPHEMERAL, &err) < 0)
        return false;
    thread_sleep_ms(zk_timeout_ms(k) * 3 / 2);
    return zk_touch(k, "lock", &err) == 0 && !zk_has_expired(k) && raise(SIGSTOP) == 0 &&
           zk_touch(k, "", &err) == -ENOLCK && zk_has_expired(k);
}

static void test_session_outlasts_idleness_but_not_a_freeze(void **state) {
    (void)state;
    const pid_t holder = start_child(hold_lock_and_freeze, 0);
    int status = 0;
    assert_sys(waitpid(holder, &status, WUNTRACED));
    assert_true(WIFSTOPPED(status));
    assert_ok(zk_open(&address, &key, LONG_SESSION_MS, &sessions[0], &test_error));
    for (int polls = 0; get_latest(sessions[0], "lock", &(struct zk_znode){0}) == 0;
         thread_sleep_ms(POLL_MS))
        assert_true(++polls < MOST_POLLS);
    assert_int_equal(test_error.code, -ENOENT);
    assert_sys(kill(holder, SIGCONT));
    assert_int_equal(command_wait(holder), 0);
}

#define CONTRACT_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First, since it forks, and the libraries leave threads behind. */
        CONTRACT_TEST(test_session_outlasts_idleness_but_not_a_freeze),
        CONTRACT_TEST(test_znodes_have_parents_versions_and_children),
        CONTRACT_TEST(test_ephemeral_znode_belongs_to_one_session_and_ends_with_it),
        CONTRACT_TEST(test_another_key_is_refused),
        CONTRACT_TEST(test_missing_object_is_told_from_an_empty_one),
        CONTRACT_TEST(test_bytes_are_written_cut_replaced_and_removed),
        CONTRACT_TEST(test_transaction_whose_requirement_fails_changes_nothing),
        CONTRACT_TEST(test_transactions_under_way_are_applied_in_order),
        CONTRACT_TEST(test_keys_are_listed_in_order_by_prefix_however_many),
        CONTRACT_TEST(test_listing_has_every_object_of_one_store_with_its_size),
    };
    return RUN_TESTS(tests);
}
