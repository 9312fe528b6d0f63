#include "cluster/rados/pool.h"

#include <stdlib.h>

#include "base/thread.h"

#define SPACE_KEPT_NS (5 * VV_NS_PER_S)
#define SPACE_RETRY_NS VV_NS_PER_MINUTE

int pool_open(const char *name, const char *store, const struct credentials *credentials,
              struct pool **out, vv_error *err) {
    struct pool *const pool = calloc(1, sizeof *pool);
    if (!pool) return vv_fail_memory(err);
    pthread_mutex_init(&pool->mu, NULL);
    if (object_store_open(name, store, credentials, &pool->objects, err) < 0 ||
        read_ahead_open(pool->objects, &pool->read_ahead, err) < 0) {
        pool_close(pool);
        return vv_error_code(err);
    }
    *out = pool;
    return 0;
}

void pool_close(struct pool *pool) {
    if (!pool) return;
    read_ahead_close(pool->read_ahead);
    disk_cache_close(pool->disk_cache);
    object_store_close(pool->objects);
    pthread_mutex_destroy(&pool->mu);
    free(pool);
}

void pool_drop_caches(struct pool *pool) {
    read_ahead_drop(pool->read_ahead);
    if (pool->disk_cache) disk_cache_drop(pool->disk_cache);
}

struct env_space pool_space(struct pool *pool) {
    const int64_t now_ns = thread_now_ns();
    pthread_mutex_lock(&pool->mu);
    const struct env_space known = pool->space;
    const bool is_due = now_ns >= pool->space_due_ns;
    /* Commits ask for the space. Putting the next time off keeps all but one of them from waiting
     * for monitors that are away. */
    if (is_due) pool->space_due_ns = now_ns + SPACE_RETRY_NS;
    pthread_mutex_unlock(&pool->mu);
    struct env_space found;
    if (!is_due || object_store_space(pool->objects, &found) < 0) return known;
    pthread_mutex_lock(&pool->mu);
    pool->space = found;
    pool->space_due_ns = now_ns + SPACE_KEPT_NS;
    pthread_mutex_unlock(&pool->mu);
    return found;
}
