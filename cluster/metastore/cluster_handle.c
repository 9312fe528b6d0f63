#include "cluster/metastore/cluster_handle.h"

#include <stdio.h>

#include "base/size.h"
#include "cluster/zookeeper/lease.h"

#define POOL_IS "varve 1 pool "
#define DEFAULT_CACHE_DIR "/var/tmp"
#define DEFAULT_CACHE_BYTES (1024 * VV_MIB)

enum {
    SESSION_MS = 6000, /* A frozen ZooKeeper is given up after two thirds of it. */
    MAX_POOL_NAME = 255,
};

/* *pool points into the znode. */
static int read_pool_name(struct zk_session *k, struct zk_znode *znode, const char **pool,
                          vv_error *err) {
    const int status = zk_get(k, "", znode, err);
    if (status == -ENOENT)
        return vv_fail(err, status, "ZooKeeper knows no such store; make it with 'varve init'");
    if (status < 0) return status;
    if (strncmp(znode->text, POOL_IS, strlen(POOL_IS)) != 0)
        return vv_fail(err, -ENOTEMPTY,
                       "ZooKeeper has a node of that name which is no varve store");
    *pool = znode->text + strlen(POOL_IS);
    return 0;
}

static int connect_all(struct cluster_handle *cluster, const char *address,
                       const struct credentials *given, vv_error *err) {
    const struct credentials credentials = credentials_complete(given);
    struct zk_session *k = NULL;
    struct zk_znode znode;
    const char *pool = NULL;
    if (address_parse(address, &cluster->address, NULL, err) < 0 ||
        cluster_key_load(credentials.cluster_key, false, &cluster->key, err) < 0 ||
        tls_new(&cluster->key.for_tls, &cluster->tls, err) < 0 ||
        zk_open(&cluster->address, &cluster->key, SESSION_MS, &k, err) < 0)
        return vv_error_code(err);
    int status = read_pool_name(k, &znode, &pool, err);
    /* This learns ZooKeeper's time, before anything relies on this machine's clock. */
    if (status == 0) status = zk_touch(k, LEASES_ZNODE, err);
    if (status == -ENOENT && pool)
        vv_error_set(err, status, "it has not been made yet; run 'varve init' again");
    zk_close(k);
    if (status < 0 || pool_open(pool, cluster->address.name, &credentials, &cluster->pool, err) < 0)
        return vv_error_code(err);
    const int exists = metastore_exists(cluster->pool, err);
    if (exists != 0) return VV_MIN(exists, 0);
    return vv_fail(err, -ENOENT,
                   "the pool '%s' has no such store; check CEPH_CONF, or run "
                   "'varve init' again",
                   pool);
}

int cluster_handle_open(const char *address, const struct credentials *given,
                        struct cluster_handle **out, vv_error *err) {
    struct cluster_handle *const cluster = calloc(1, sizeof *cluster);
    if (!cluster) return vv_fail_memory(err);
    if (connect_all(cluster, address, given, err) < 0) {
        cluster_handle_close(cluster);
        return vv_error_code(err);
    }
    *out = cluster;
    return 0;
}

void cluster_handle_close(struct cluster_handle *cluster) {
    if (!cluster) return;
    pool_close(cluster->pool);
    tls_free(cluster->tls);
    cluster_key_wipe(&cluster->key);
    free(cluster);
}

int cluster_handle_cache_on_disk(struct cluster_handle *cluster, vv_error *err) {
    const char *const dir = getenv("VARVE_CACHE_DIR");
    const char *const size = getenv("VARVE_DISK_CACHE");
    uint64_t bytes = DEFAULT_CACHE_BYTES;
    if (size && strcmp(size, "0") == 0) return 0;
    if (size && *size && size_parse(size, &bytes, err) < 0)
        return vv_wrap(err, "the size of the cache on disk");
    return disk_cache_open(dir && *dir ? dir : DEFAULT_CACHE_DIR, bytes, &cluster->pool->disk_cache,
                           err);
}

/* ---- Making ---- */

static int ignore_existing(int status) {
    return status == -EEXIST ? 0 : status;
}

static int is_manifest(void *context, const char *name, vv_slice value, vv_error *err) {
    (void)context, (void)value, (void)err;
    return object_parse_name(OBJECT_MANIFEST, name, &(uint64_t){0});
}

/* Returns whether the pool has a store, and not just what a failed attempt to make one has left.
 * Every store has its catalog's manifest. */
static int holds_store(struct pool *pool, vv_error *err) {
    const int exists = metastore_exists(pool, err);
    return exists <= 0 ? exists : metastore_list(pool, METASTORE_FILES, is_manifest, NULL, err);
}

struct making {
    struct cluster_handle cluster;
    struct credentials credentials;
    struct zk_session *zk;
    const char *pool_name;
    bool reattaches;
};

/* If two ZooKeeper ensembles knew one store, each would give it a master. */
static int check_unknown(const struct making *m, vv_error *err) {

    const int exists = (m->reattaches ? metastore_exists : holds_store)(m->cluster.pool, err);
    if (exists < 0 || exists == m->reattaches) return VV_MIN(exists, 0);
    if (!exists)
        return vv_fail(err, -ENOENT, "the pool '%s' has no store of that name", m->pool_name);
    return vv_fail(err, -EEXIST,
                   "the pool '%s' has a store of that name; if its ZooKeeper is gone for good, add "
                   "--reattach",
                   m->pool_name);
}

/* A name can be reused if its pool holds no store, and no process has a lease to be making one. */
static int check_abandoned(const struct making *m, const char *pool_name, vv_error *err) {
    struct pool *pool = NULL;
    object_ids leases = {0};
    vv_error cause;
    const int listed = zk_list(m->zk, LEASES_ZNODE, &leases, &cause);
    const bool is_abandoned =
        (listed == 0 || listed == -ENOENT) && leases.len == 0 &&
        pool_open(pool_name, m->cluster.address.name, &m->credentials, &pool, &cause) == 0 &&
        holds_store(pool, &cause) == 0;
    pool_close(pool);
    VEC_FREE(&leases);
    if (is_abandoned) return 0;
    return vv_fail(err, -EEXIST, "there is a store already, in the pool '%s'", pool_name);
}

/* The metastore comes before the znodes, so that a pool which refuses it leaves the name free. */
static int register_store(const struct making *m, vv_error *err) {
    struct zk_session *const k = m->zk;
    struct zk_znode znode;
    struct zk_znode wanted;
    const char *known = NULL;
    (void)snprintf(wanted.text, sizeof wanted.text, POOL_IS "%s", m->pool_name);
    const int found = read_pool_name(k, &znode, &known, err);
    if (found < 0 && found != -ENOENT) return found;
    const bool is_elsewhere = known && strcmp(known, m->pool_name) != 0;
    if ((is_elsewhere && check_abandoned(m, known, err) < 0) ||
        ((!known || is_elsewhere) && check_unknown(m, err) < 0) ||
        (!m->reattaches && ignore_existing(metastore_create(m->cluster.pool, err)) < 0) ||
        (!known && ignore_existing(zk_create(k, "", wanted.text, ZK_PERSISTENT, err)) < 0) ||
        (is_elsewhere && zk_set_if(k, "", znode.version, wanted.text, err) < 0) ||
        read_pool_name(k, &znode, &known, err) < 0)
        return vv_error_code(err);
    if (strcmp(known, m->pool_name) != 0)
        return vv_fail(err, -EEXIST, "another process is making it, in the pool '%s'", known);
    return ignore_existing(zk_create(k, LEASES_ZNODE, "", ZK_PERSISTENT, err));
}

int cluster_handle_create(const char *address, const struct credentials *given, const char *pool,
                          bool reattaches, vv_error *err) {
    if (!*pool || strlen(pool) > MAX_POOL_NAME)
        return vv_fail(err, -EINVAL, "a pool's name has from 1 to %d bytes", MAX_POOL_NAME);
    struct making m = {
        .credentials = credentials_complete(given), .pool_name = pool, .reattaches = reattaches};
    struct cluster_handle *const cluster = &m.cluster;
    /* The key last, so that a mistake in the rest leaves no file. */
    const bool is_made =
        address_parse(address, &cluster->address, NULL, err) == 0 &&
        pool_open(pool, cluster->address.name, &m.credentials, &cluster->pool, err) == 0 &&
        cluster_key_load(m.credentials.cluster_key, true, &cluster->key, err) == 0 &&
        zk_open(&cluster->address, &cluster->key, SESSION_MS, &m.zk, err) == 0 &&
        register_store(&m, err) == 0;
    zk_close(m.zk);
    pool_close(cluster->pool);
    cluster_key_wipe(&cluster->key);
    return is_made ? 0 : vv_error_code(err);
}
