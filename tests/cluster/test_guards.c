/* What keeps out a member that has been fenced, and a peer without the key. */
#include <stdlib.h>
#include <unistd.h>

#include "base/env/object.h"
#include "base/thread.h"
#include "cluster/metastore/catalog_lock.h"
#include "cluster/metastore/membership.h"
#include "cluster/metastore/owners.h"
#include "cluster/rados/env_rados.h"
#include "cluster/rados/parts.h"
#include "cluster/regionserver/listener.h"
#include "tests/support/mount_rig.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

static struct site *site;

static int teardown(void **state) {
    site_close(site);
    site = NULL;
    return mount_rig_teardown(state);
}

static void open_site_without_servers(struct mount_rig *rig) {
    cluster_rig_name(&rig->cluster, rig->folder.text);
    cluster_rig_init(&rig->cluster);
    assert_ok(site_open(rig->cluster.store.text, NULL, &site, &test_error));
}

static struct env *join(struct author *author, uint64_t id, uint64_t log_owner) {
    *author = (struct author){.pool = site->pool};
    assert_ok(roster_join(author, id, ROLE_SERVER, &(struct endpoint){"127.0.0.1:1"}, &test_error));
    struct env *const env =
        env_rados_new(author, (struct env_rados_options){.log_owner = log_owner});
    assert_non_null(env);
    return env;
}

static int append_durably(struct env *env, struct env_file *file, vv_slice bytes) {
    const int status = env->ops->append(file, bytes, &test_error);
    return status < 0 ? status : env->ops->sync(file, &test_error);
}

static void test_fenced_member_changes_neither_its_log_nor_a_manifest(void **state) {
    open_site_without_servers(*state);
    struct author first;
    struct author second;
    struct env *const old = join(&first, 1, 1);
    struct env *const heir = join(&second, 2, 1);
    const struct object_name log = object_name(OBJECT_LOG, 7);
    const struct object_name manifest = object_name(OBJECT_MANIFEST, 7);
    struct env_file *writing = NULL;
    struct env_file *reading = NULL;
    assert_ok(owners_write(&first, &(struct ownership){.region = 7, .member = 1}, 1, &test_error));
    assert_ok(old->ops->create(old, log.text, &writing, &test_error));
    assert_ok(append_durably(old, writing, slice_of_string("kept")));
    assert_ok(old->ops->replace(old, manifest.text, slice_of_string("kept"), &test_error));

    uint64_t size = 0;
    assert_ok(roster_fence(&second, 1, &test_error));
    assert_ok(heir->ops->open(heir, log.text, &reading, &size, &test_error));
    heir->ops->close(reading);
    assert_fails(append_durably(old, writing, slice_of_string("late")), -ENOLCK);
    assert_fails(old->ops->replace(old, manifest.text, slice_of_string("too late"), &test_error),
                 -ENOLCK);
    assert_fails(old->ops->create(old, object_name(OBJECT_LOG, 8).text, &reading, &test_error),
                 -ENOLCK);

    const char *const names[] = {log.text, manifest.text};
    for (size_t i = 0; i < VV_COUNT(names); i++) {
        assert_ok(heir->ops->open(heir, names[i], &reading, &size, &test_error));
        assert_int_equal(size, strlen("kept"));
        heir->ops->close(reading);
    }
    old->ops->close(writing);
    old->ops->destroy(old);
    heir->ops->destroy(heir);
}

static uint64_t token_on_board(void) {
    uint64_t token = 0;
    assert_ok(board_get_number(site->pool, BOARD_PEN, &token, &test_error));
    return token;
}

static void test_fencing_takes_the_pen_from_that_member_alone(void **state) {
    open_site_without_servers(*state);
    struct author client = {.pool = site->pool};
    struct author holder = {.pool = site->pool};
    struct author other = {.pool = site->pool};
    assert_ok(roster_join(&holder, 1, ROLE_MASTER, NULL, &test_error));
    assert_ok(roster_join(&other, 2, ROLE_SERVER, NULL, &test_error));
    assert_ok(pen_take(&holder, &test_error));
    assert_ok(roster_fence(&client, other.member, &test_error));
    assert_int_equal(token_on_board(), pen_token());
    assert_ok(roster_fence(&client, holder.member, &test_error));
    assert_int_equal(token_on_board(), 0);
    assert_fails(pen_put_down(&holder, &test_error), -ENOLCK);

    assert_ok(pen_take(&client, &test_error));
    assert_ok(roster_fence(&client, holder.member, &test_error));
    assert_ok(pen_put_down(&client, &test_error));
}

static void
test_file_beyond_one_object_reads_back_and_a_replaced_writer_cannot_cut_it(void **state) {
    open_site_without_servers(*state);
    struct author author;
    struct env *const env = join(&author, 1, 1);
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
    assert_ok(parts_find(site->pool, name.text, &before, &test_error));
    assert_ok(parts_take_over(site->pool, name.text, &after, &test_error));
    assert_fails(parts_add(site->pool, name.text, before.writer, 1, &test_error), -ENOLCK);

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
    assert_ok(site_open(rig->store.text, NULL, &site, &test_error));
    struct tls *stranger = NULL;
    member_list members = {0};
    assert_ok(tls_new(&(struct cipher_key){0}, &stranger, &test_error));
    assert_ok(roster_list(site->pool, &members, &test_error));
    assert_int_equal(members.len, CLUSTER_SERVERS + 1);
    for (size_t i = 0; i < members.len; i++) {
        assert_contains(members.at[i].endpoint.text, "127.0.0.1:");
        assert_fails(shake_hands(stranger, &members.at[i].endpoint), -EKEYREJECTED);
        assert_ok(shake_hands(site->tls, &members.at[i].endpoint));
    }
    VEC_FREE(&members);
    tls_free(stranger);
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        SITE_TEST(test_fenced_member_changes_neither_its_log_nor_a_manifest),
        SITE_TEST(test_fencing_takes_the_pen_from_that_member_alone),
        SITE_TEST(test_file_beyond_one_object_reads_back_and_a_replaced_writer_cannot_cut_it),
        SITE_TEST(test_daemons_listen_on_loopback_and_talk_only_to_the_key),
    };
    return RUN_TESTS(tests);
}
