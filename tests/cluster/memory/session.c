/* cluster/zookeeper/session.h, on the in-memory engines. */
#include "cluster/zookeeper/session.h"

#include <stdio.h>
#include <stdlib.h>

#include "cluster/time_vote.h"
#include "tests/cluster/memory/connection.h"

struct zk_session {
    struct connection *connection;
    uint32_t timeout_ms;
    char root[sizeof "//" + ADDRESS_MAX_NAME];
    char below_root[sizeof "//" + ADDRESS_MAX_NAME];
};

static struct request request_for(const struct zk_session *k, const char *znode) {
    return request_named(*znode ? k->below_root : k->root, znode);
}

/* The reply stays in the request only if `keeps_reply` and the call has succeeded. */
static int call(struct zk_session *k, struct request *r, enum request_kind kind, bool keeps_reply,
                vv_error *err) {
    const int status = request_call(k->connection, r, kind);
    if (status < 0 || !keeps_reply) buf_free(&r->body);
    if (status == -ENOLCK)
        return vv_fail(err, status, "this process's lease in ZooKeeper has ended");
    return status < 0 ? vv_fail(err, status, "ZooKeeper: %s", strerror(-status)) : 0;
}

int zk_open(const struct address *address, const struct cluster_key *key, uint32_t timeout_ms,
            struct zk_session **out, vv_error *err) {
    struct zk_session *const k = malloc(sizeof *k);
    if (!k) return vv_fail_memory(err);
    *k = (struct zk_session){connection_open(TO_ZOOKEEPER, timeout_ms), .timeout_ms = timeout_ms};
    (void)snprintf(k->root, sizeof k->root, "/%s", address->name);
    (void)snprintf(k->below_root, sizeof k->below_root, "/%s/", address->name);
    struct request r = request_named("", key->for_zookeeper);
    buf_put_u64(&r.body, timeout_ms);
    if (call(k, &r, REQUEST_OPEN_SESSION, false, err) < 0) {
        zk_close(k);
        return vv_error_code(err);
    }
    *out = k;
    return 0;
}

void zk_close(struct zk_session *k) {
    if (!k) return;
    struct request r = request_for(k, "");
    vv_error ignored; /* It expires instead. */
    if (!world_is_cut(TO_ZOOKEEPER)) (void)call(k, &r, REQUEST_CLOSE_SESSION, false, &ignored);
    buf_free(&r.body);
    connection_close(k->connection);
    free(k);
}

uint32_t zk_timeout_ms(const struct zk_session *k) {
    return k->timeout_ms;
}

bool zk_has_expired(const struct zk_session *k) {
    return connection_has_expired(k->connection);
}

int zk_create(struct zk_session *k, const char *znode, const char *text, enum zk_life life,
              vv_error *err) {
    struct request r = request_for(k, znode);
    buf_put_sized(&r.body, slice_of_string(text));
    buf_put_u8(&r.body, life == ZK_EPHEMERAL);
    return call(k, &r, REQUEST_CREATE, false, err);
}

int zk_get(struct zk_session *k, const char *znode, struct zk_znode *out, vv_error *err) {
    struct request r = request_for(k, znode);
    if (call(k, &r, REQUEST_GET, true, err) < 0) return vv_error_code(err);
    struct cursor reply = cursor_over(buf_slice(&r.body));
    *out = (struct zk_znode){.version = (int32_t)cursor_u64(&reply)};
    out->is_ours = cursor_u8(&reply);
    VV_ASSERT(reply.rest.len < sizeof out->text);
    (void)slice_copy_to(&(uint8_t *){(uint8_t *)out->text}, reply.rest);
    buf_free(&r.body);
    return 0;
}

int zk_touch(struct zk_session *k, const char *znode, vv_error *err) {
    struct request r = request_for(k, znode);
    buf_put_sized(&r.body, SLICE_EMPTY);
    buf_put_u64(&r.body, UINT64_MAX);
    if (call(k, &r, REQUEST_SET, true, err) < 0) return vv_error_code(err);
    struct cursor reply = cursor_over(buf_slice(&r.body));
    time_vote_cast(VOTER_ZOOKEEPER, (int64_t)cursor_u64(&reply));
    buf_free(&r.body);
    return 0;
}

int zk_set_if(struct zk_session *k, const char *znode, int32_t version, const char *text,
              vv_error *err) {
    struct request r = request_for(k, znode);
    buf_put_sized(&r.body, slice_of_string(text));
    buf_put_u64(&r.body, (uint64_t)version);
    return call(k, &r, REQUEST_SET, false, err);
}

int zk_release(struct zk_session *k, const char *znode, vv_error *err) {
    struct request r = request_for(k, znode);
    return call(k, &r, REQUEST_RELEASE, false, err);
}

int zk_list(struct zk_session *k, const char *znode, object_ids *out, vv_error *err) {
    struct request r = request_for(k, znode);
    if (call(k, &r, REQUEST_CHILDREN, true, err) < 0) return vv_error_code(err);
    for (struct cursor reply = cursor_over(buf_slice(&r.body)); cursor_more(&reply);) {
        char name[sizeof "0123456789abcdef"] = "";
        (void)slice_copy_to(&(uint8_t *){(uint8_t *)name},
                            slice_head(cursor_sized(&reply), sizeof name - 1));
        (void)cursor_sized(&reply);
        VV_ASSERT(VEC_PUSH(out, strtoull(name, NULL, 16)));
    }
    buf_free(&r.body);
    VEC_SORT(out, object_compare_ids);
    return 0;
}
