#include "cluster/zookeeper/session.h"

#define THREADED /* Has the header declare the calls that wait. */
#include <zookeeper/zookeeper.h>

#include "base/dynamic.h"
#include "base/thread.h"
#include "cluster/time_vote.h"
#include "cluster/zookeeper/resolver.h"

/* clang-format off */
#define ZOOKEEPER_CALLS(X) \
    X(zookeeper_init2) X(zookeeper_close) X(zoo_add_auth) X(zoo_recv_timeout) X(zoo_set_servers) \
    X(zoo_client_id) X(is_unrecoverable) X(zerror) X(zoo_create) X(zoo_get) \
    X(zoo_set2) X(zoo_delete) X(zoo_get_children) X(deallocate_String_vector)
/* clang-format on */

#define CONNECT_NS (10 * VV_NS_PER_S)

/* The protocol's numbers, which the header declares as variables of the library. */
enum {
    STATE_CONNECTED = 3,
    MODE_EPHEMERAL = 1,
    ALL_PERMISSIONS = 31,
    ANY_VERSION = -1,
};

enum {
    RETRY_MS = 50
};

static struct {
#define ZOOKEEPER_MEMBER(name) __typeof__(name) *name; /* NOLINT(*-macro-parentheses) */
    ZOOKEEPER_CALLS(ZOOKEEPER_MEMBER)
} zk;

struct zk_session {
    zhandle_t *handle;
    struct resolver *resolver;
    struct address address;
    uint32_t timeout_ms;
    int64_t session;
    _Atomic bool has_connected;
};

struct znode_path {
    char text[ADDRESS_MAX_NAME + 64];
};

static struct znode_path path_of(const struct zk_session *k, const char *znode) {
    struct znode_path path;
    (void)snprintf(path.text, sizeof path.text, "/%s%s%s", k->address.name, *znode ? "/" : "",
                   znode);
    return path;
}

static int load_library(vv_error *err) {
#define ZOOKEEPER_NAME(name) #name,
    static const char *const names[] = {ZOOKEEPER_CALLS(ZOOKEEPER_NAME)};
    static struct dynamic_library library = {"libzookeeper_mt.so.2",
                                             "a cluster",
                                             "libzookeeper-mt2",
                                             names,
                                             VV_COUNT(names),
                                             &zk,
                                             false};
    return dynamic_load(&library, err);
}

/* The library would report every attempt to connect on standard error. */
static void ignore_log(const char *message) {
    (void)message;
}

/* Polling zoo_state would tell sooner, but closing a handle before this has run leaks the event. */
static void note_event(zhandle_t *handle, int type, int state, const char *path, void *context) {
    (void)handle, (void)type, (void)path;
    struct zk_session *const k = context;
    if (state == STATE_CONNECTED) k->has_connected = true;
    resolver_set_urgent(k->resolver, state != STATE_CONNECTED);
}

static int use_addresses(void *context, const char *addresses, vv_error *err) {
    struct zk_session *const k = context;
    if (k->handle) {
        const int status = zk.zoo_set_servers(k->handle, addresses);
        return status == ZOK ? 0 : vv_fail(err, -EIO, "ZooKeeper: %s", zk.zerror(status));
    }
    k->handle = zk.zookeeper_init2(addresses, note_event, (int)k->timeout_ms, NULL, k,
                                   ZOO_NO_LOG_CLIENTENV, ignore_log);
    return k->handle ? 0 : vv_fail_errno(err, "connect to ZooKeeper at %s", k->address.hosts);
}

static int connect_zk(struct zk_session *k, const struct cluster_key *key, vv_error *err) {
    k->resolver = resolver_new(use_addresses, k);
    if (!k->resolver) return vv_fail_memory(err);
    if (resolver_start(k->resolver, &k->address, err) < 0) return vv_error_code(err);
    const int64_t deadline_ns = thread_now_ns() + CONNECT_NS;
    while (!k->has_connected) {
        if (thread_now_ns() >= deadline_ns)
            return vv_fail(err, -ETIMEDOUT, "no ZooKeeper answers at %s", k->address.hosts);
        thread_sleep_ms(1);
    }
    k->timeout_ms = (uint32_t)zk.zoo_recv_timeout(k->handle);
    k->session = zk.zoo_client_id(k->handle)->client_id;
    /* The client sends it ahead of every later request, and again on each new connection. */
    const int status = zk.zoo_add_auth(k->handle, "digest", key->for_zookeeper,
                                       (int)strlen(key->for_zookeeper), NULL, NULL);
    return status == ZOK ? 0 : vv_fail(err, -EIO, "ZooKeeper: %s", zk.zerror(status));
}

int zk_open(const struct address *address, const struct cluster_key *key, uint32_t timeout_ms,
            struct zk_session **out, vv_error *err) {
    if (load_library(err) < 0) return vv_error_code(err);
    struct zk_session *const k = malloc(sizeof *k);
    if (!k) return vv_fail_memory(err);
    *k = (struct zk_session){.address = *address, .timeout_ms = timeout_ms};
    if (connect_zk(k, key, err) < 0) {
        zk_close(k);
        return vv_error_code(err);
    }
    *out = k;
    return 0;
}

void zk_close(struct zk_session *k) {
    if (!k) return;
    /* The session ends first, so that nobody waits for its locks while a name is looked up. */
    resolver_stop(k->resolver);
    if (k->handle) (void)zk.zookeeper_close(k->handle);
    resolver_free(k->resolver);
    free(k);
}

uint32_t zk_timeout_ms(const struct zk_session *k) {
    return k->timeout_ms;
}

bool zk_has_expired(const struct zk_session *k) {
    return zk.is_unrecoverable(k->handle) != ZOK;
}

/* Returns whether to make the call again. Start *deadline_ns at 0. */
static bool retries(const struct zk_session *k, int status, int64_t *deadline_ns) {
    if (status != ZCONNECTIONLOSS && status != ZOPERATIONTIMEOUT && status != ZSESSIONMOVED)
        return false;
    if (*deadline_ns == 0) *deadline_ns = thread_now_ns() + k->timeout_ms * VV_NS_PER_MS;
    thread_sleep_ms(RETRY_MS);
    return thread_now_ns() < *deadline_ns;
}

/* Sets `status` to the call's result, and makes it again while the connection is lost. */
#define RETRY(k, status, call)                                                                     \
    for (int64_t deadline_ns = 0; retries(k, (status) = (call), &deadline_ns);) continue

static int outcome_of(const struct zk_session *k, int status, const char *znode, vv_error *err) {
    if (status == ZOK) return 0;
    if (status == ZNOAUTH)
        return vv_fail(err, -EACCES, "ZooKeeper refuses the cluster key; check VARVE_CLUSTER_KEY");
    if (zk_has_expired(k))
        return vv_fail(err, -ENOLCK, "this process's lease in ZooKeeper has ended");
    const int code = status == ZNONODE ? -ENOENT : status == ZNODEEXISTS ? -EEXIST : -ETIMEDOUT;
    return vv_fail(err, code, "ZooKeeper's %s: %s", path_of(k, znode).text, zk.zerror(status));
}

int zk_get(struct zk_session *k, const char *znode, struct zk_znode *out, vv_error *err) {
    struct Stat stat = {0};
    int len = sizeof out->text - 1; /* Only a call that succeeds changes it. */
    int status = 0;
    RETRY(k, status, zk.zoo_get(k->handle, path_of(k, znode).text, false, out->text, &len, &stat));
    if (status != ZOK) return outcome_of(k, status, znode, err);
    /* The library truncates a long text silently. */
    if (stat.dataLength >= (int)sizeof out->text)
        return vv_fail(err, -ENOTEMPTY, "ZooKeeper's %s is not varve's", path_of(k, znode).text);
    out->text[VV_MAX(len, 0)] = '\0';
    out->version = stat.version;
    out->is_ours = stat.ephemeralOwner == k->session;
    return 0;
}

int zk_create(struct zk_session *k, const char *znode, const char *text, enum zk_life life,
              vv_error *err) {
    struct ACL for_the_key = {ALL_PERMISSIONS, {(char[]){"auth"}, (char[]){""}}};
    const struct ACL_vector acl = {1, &for_the_key};
    int status = 0;
    RETRY(k, status,
          zk.zoo_create(k->handle, path_of(k, znode).text, text, (int)strlen(text), &acl,
                        life == ZK_EPHEMERAL ? MODE_EPHEMERAL : 0, NULL, 0));
    /* An attempt whose reply was lost may have made it. */
    struct zk_znode found;
    if (status == ZNODEEXISTS && zk_get(k, znode, &found, err) == 0 && found.is_ours) return 0;
    return outcome_of(k, status, znode, err);
}

int zk_touch(struct zk_session *k, const char *znode, vv_error *err) {
    struct Stat stat = {0};
    int status = 0;
    RETRY(k, status, zk.zoo_set2(k->handle, path_of(k, znode).text, "", 0, ANY_VERSION, &stat));
    /* ZooKeeper's leader dates each change by its own clock. */
    if (status == ZOK && stat.mtime < INT64_MAX / VV_NS_PER_MS)
        time_vote_cast(VOTER_ZOOKEEPER, stat.mtime * VV_NS_PER_MS);
    return outcome_of(k, status, znode, err);
}

int zk_set_if(struct zk_session *k, const char *znode, int32_t version, const char *text,
              vv_error *err) {
    struct Stat stat = {0};
    int status = 0;
    RETRY(k, status,
          zk.zoo_set2(k->handle, path_of(k, znode).text, text, (int)strlen(text), version, &stat));
    /* A bad version is also the answer to repeating an attempt that succeeded. */
    return outcome_of(k, status == ZBADVERSION ? ZOK : status, znode, err);
}

/* The owner is read before each attempt. After one whose reply was lost, it may be another session.
 */
int zk_release(struct zk_session *k, const char *znode, vv_error *err) {
    int status = 0;
    int64_t deadline_ns = 0;
    do {
        struct zk_znode found;
        const int got = zk_get(k, znode, &found, err);
        if (got < 0 || !found.is_ours) return got == -ENOENT ? 0 : got;
        status = zk.zoo_delete(k->handle, path_of(k, znode).text, ANY_VERSION);
    } while (retries(k, status, &deadline_ns));
    return outcome_of(k, status, znode, err);
}

int zk_list(struct zk_session *k, const char *znode, object_ids *out, vv_error *err) {
    struct String_vector names = {0};
    int status = 0;
    RETRY(k, status, zk.zoo_get_children(k->handle, path_of(k, znode).text, false, &names));
    if (status != ZOK) return outcome_of(k, status, znode, err);
    bool has_memory = true;
    for (int i = 0; has_memory && i < names.count; i++)
        has_memory = VEC_PUSH(out, strtoull(names.data[i], NULL, 16));
    (void)zk.deallocate_String_vector(&names);
    VEC_SORT(out, object_compare_ids);
    return has_memory ? 0 : vv_fail_memory(err);
}
