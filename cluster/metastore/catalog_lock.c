#include "cluster/metastore/catalog_lock.h"

#include "base/env/system.h"
#include "base/thread.h"

#define HOLDER "holder"
#define PATIENCE_NS (5 * VV_NS_PER_S)

enum {
    POLL_MS = 5
};

static _Thread_local uint64_t held;

uint64_t fencing_token(void) {
    return held;
}

struct metastore_change catalog_lock_begin(struct writer_id *writer) {
    struct metastore_change change = metastore_begin(writer);
    if (held) metastore_require_number(change, METASTORE_CATALOG_LOCK, held);
    change.lacks_catalog_lock = !held && !writer->is_exclusive;
    return change;
}

/* Gives the lock to `token`, or frees it for 0, provided that `key` has the expected value. */
static int pass_if(struct writer_id *writer, const char *key, uint64_t expected, uint64_t token,
                   vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_require_number(change, key, expected);
    metastore_put_number(change, METASTORE_CATALOG_LOCK, token);
    metastore_put_number(change, HOLDER, token ? writer->node : 0);
    return metastore_commit(change, err);
}

static int revoke_if(struct writer_id *writer, const char *key, uint64_t expected, vv_error *err) {
    const int status = pass_if(writer, key, expected, 0, err);
    return status == -EAGAIN ? 0 : status;
}

int catalog_lock_revoke(struct writer_id *writer, uint64_t token, vv_error *err) {
    return revoke_if(writer, METASTORE_CATALOG_LOCK, token, err);
}

int catalog_lock_revoke_from(struct writer_id *writer, uint64_t node, vv_error *err) {
    return revoke_if(writer, HOLDER, node, err);
}

int catalog_lock_await(struct writer_id *writer, vv_error *err) {
    const int64_t deadline_ns = thread_now_ns() + PATIENCE_NS;
    uint64_t first = 0;
    if (metastore_get_number(writer->pool, METASTORE_CATALOG_LOCK, &first, err) < 0)
        return vv_error_code(err);
    for (uint64_t token = first; token != 0 && token == first;) {
        if (thread_now_ns() >= deadline_ns) return catalog_lock_revoke(writer, token, err);
        thread_sleep_ms(POLL_MS);
        if (metastore_get_number(writer->pool, METASTORE_CATALOG_LOCK, &token, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int catalog_lock_take(struct writer_id *writer, vv_error *err) {
    VV_ASSERT(held == 0);
    const uint64_t token = env_system_new_id();
    int status = 0;
    while ((status = pass_if(writer, METASTORE_CATALOG_LOCK, 0, token, err)) == -EAGAIN)
        if (catalog_lock_await(writer, err) < 0) return vv_error_code(err);
    if (status == 0) held = token;
    return status;
}

int catalog_lock_release(struct writer_id *writer, vv_error *err) {
    const uint64_t token = held;
    held = 0;
    return pass_if(writer, METASTORE_CATALOG_LOCK, token, 0, err);
}
