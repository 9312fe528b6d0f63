#include "cluster/rados/pool.h"

#include <stdlib.h>

#include "base/thread.h"
#include "cluster/rados/disk_cache.h"
#include "cluster/rados/object_store.h"
#include "cluster/rados/read_ahead.h"

#define SPACE_KEPT_NS (5 * VV_NS_PER_S)
#define SPACE_RETRY_NS VV_NS_PER_MINUTE

struct pool {
    rados_t ceph;
    rados_ioctx_t io;
    struct read_ahead *read_ahead;
    struct disk_cache *disk_cache;

    pthread_mutex_t mu; /* Guards the rest. */
    struct env_space space;
    int64_t space_due_ns;
};

/* They come first, so that a configuration can overrule them. Ceph's own timeouts are "never", and
 * it waits 10 to 15 s on an OSD that has frozen before it asks whether another has taken over. */
static const char *const defaults[][2] = {
    {"rados_osd_op_timeout", "30"},    {"rados_mon_op_timeout", "10"},
    {"client_mount_timeout", "15"},    {"log_to_stderr", "false"},
    {"err_to_stderr", "false"},        {"objecter_timeout", "1"},
    {"objecter_tick_interval", "0.5"},
};

static int configure(rados_t ceph, const char *file, vv_error *err) {
    for (size_t i = 0; i < VV_COUNT(defaults); i++) {
        const int status = rados.conf_set(ceph, defaults[i][0], defaults[i][1]);
        if (status < 0) return librados_fail(err, status, "set", defaults[i][0]);
    }
    /* Without a file, librados would go and ask the DNS for monitors. */
    int status = rados.conf_read_file(ceph, file);
    if (status < 0) {
        return vv_fail(err, -EINVAL, "cannot read Ceph's configuration: %s; set CEPH_CONF",
                       strerror(-status));
    }
    status = rados.conf_parse_env(ceph, NULL);
    return status < 0 ? vv_fail(err, -EINVAL, "CEPH_ARGS: %s", strerror(-status)) : 0;
}

static int connect_pool(struct pool *pool, const char *name, const struct credentials *credentials,
                        vv_error *err) {
    int status = rados.create(&pool->ceph, credentials->ceph_id);
    if (status < 0) return librados_fail(err, status, "make", "a client");
    if (configure(pool->ceph, credentials->ceph_conf, err) < 0) return vv_error_code(err);
    status = rados.connect(pool->ceph);
    if (status == -ETIMEDOUT)
        return vv_fail(err, status, "no monitor of Ceph answers; check mon_host in CEPH_CONF");
    if (status < 0) {
        return vv_fail(err, -EACCES, "Ceph refuses us: %s; check the keyring and VARVE_CEPH_ID",
                       strerror(-status));
    }
    status = rados.ioctx_create(pool->ceph, name, &pool->io);
    if (status == -ENOENT)
        return vv_fail(err, -EINVAL, "Ceph has no pool '%s'; see 'ceph osd pool create'", name);
    return status < 0 ? librados_fail(err, status, "open the pool", name) : 0;
}

int pool_open(const char *name, const char *store, const struct credentials *credentials,
              struct pool **out, vv_error *err) {
    if (librados_load(err) < 0) return vv_error_code(err);
    struct pool *const pool = calloc(1, sizeof *pool);
    if (!pool) return vv_fail_memory(err);
    pthread_mutex_init(&pool->mu, NULL);
    pool->read_ahead = read_ahead_new();
    if ((pool->read_ahead ? connect_pool(pool, name, credentials, err) : vv_fail_memory(err)) < 0) {
        pool_close(pool);
        return vv_error_code(err);
    }
    rados.ioctx_set_namespace(pool->io, store);
    /* Or a write to a full pool would wait instead of failing. */
    rados.set_pool_full_try(pool->io);
    *out = pool;
    return 0;
}

void pool_close(struct pool *pool) {
    if (!pool) return;
    read_ahead_free(pool->read_ahead);
    disk_cache_close(pool->disk_cache);
    if (pool->io) rados.ioctx_destroy(pool->io);
    if (pool->ceph) rados.shutdown(pool->ceph);
    pthread_mutex_destroy(&pool->mu);
    free(pool);
}

int pool_cache_on_disk(struct pool *pool, const char *dir, uint64_t bytes, vv_error *err) {
    return disk_cache_open(dir, bytes, &pool->disk_cache, err);
}

void pool_drop_caches(struct pool *pool) {
    read_ahead_drop(pool->read_ahead);
    if (pool->disk_cache) disk_cache_drop(pool->disk_cache);
}

struct env_space pool_space(struct pool *pool) {
    const int64_t now_ns = thread_now_ns();
    pthread_mutex_lock(&pool->mu);
    struct env_space space = pool->space;
    const bool is_due = now_ns >= pool->space_due_ns;
    /* Only this thread asks; and while the monitors are away, few commits wait for them. */
    if (is_due) pool->space_due_ns = now_ns + SPACE_RETRY_NS;
    pthread_mutex_unlock(&pool->mu);
    struct rados_cluster_stat_t found;
    if (!is_due || rados.cluster_stat(pool->ceph, &found) < 0) return space;
    space = (struct env_space){.total_bytes = found.kb * VV_KIB,
                               .free_bytes = found.kb_avail * VV_KIB,
                               .unused_bytes = found.kb_avail * VV_KIB};
    pthread_mutex_lock(&pool->mu);
    pool->space = space;
    pool->space_due_ns = now_ns + SPACE_KEPT_NS;
    pthread_mutex_unlock(&pool->mu);
    return space;
}

void *pool_io(const struct pool *pool) {
    return pool->io;
}

struct read_ahead *pool_read_ahead(const struct pool *pool) {
    return pool->read_ahead;
}

struct disk_cache *pool_disk_cache(const struct pool *pool) {
    return pool->disk_cache;
}
