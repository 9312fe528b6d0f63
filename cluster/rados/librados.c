/* The object store on Ceph. Its settings, cephx's among them, come from Ceph's own configuration
 * and CEPH_ARGS. */
#include <rados/librados.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/dynamic.h"
#include "base/macros.h"
#include "cluster/rados/object_store.h"

/* clang-format off */
#define LIBRADOS_CALLS(X) \
    X(create) X(conf_read_file) X(conf_parse_env) X(conf_set) X(connect) X(shutdown) \
    X(cluster_stat) X(ioctx_create) X(ioctx_destroy) X(ioctx_set_namespace) X(set_pool_full_try) \
    X(read) X(nobjects_list_open) X(nobjects_list_next) X(nobjects_list_close) \
    X(aio_create_completion2) X(aio_get_return_value) X(aio_wait_for_complete) X(aio_is_complete) \
    X(aio_release) X(aio_read) X(aio_stat) X(aio_write_op_operate) \
    X(create_write_op) X(release_write_op) X(write_op_operate) X(write_op_assert_exists) \
    X(write_op_create) X(write_op_cmpxattr) X(write_op_setxattr) X(write_op_write) \
    X(write_op_write_full) X(write_op_truncate) X(write_op_remove) X(write_op_omap_cmp2) \
    X(write_op_omap_set2) X(write_op_omap_rm_keys2) \
    X(create_read_op) X(release_read_op) X(read_op_operate) X(read_op_stat) X(read_op_getxattrs) \
    X(getxattrs_next) X(getxattrs_end) X(read_op_omap_get_vals2) X(read_op_omap_get_vals_by_keys2) \
    X(omap_get_next2) X(omap_get_end)
/* clang-format on */

enum {
    KEYS_A_PAGE = 1024, /* The most that an OSD gives, unless it is told otherwise. */
    STATS_AT_ONCE = 64,
};

/* rados.NAME is the library's rados_NAME, once that has been loaded. */
static struct {
#define LIBRADOS_MEMBER(name) __typeof__(rados_##name) *name; /* NOLINT(*-macro-parentheses) */
    LIBRADOS_CALLS(LIBRADOS_MEMBER)
} rados;

struct object_store {
    rados_t ceph;
    rados_ioctx_t io;
};

/* ---- Connecting ---- */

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
        if (status < 0) return object_store_fail(err, status, "set", defaults[i][0]);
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

static int connect_pool(struct object_store *store, const char *pool,
                        const struct credentials *credentials, vv_error *err) {
    int status = rados.create(&store->ceph, credentials->ceph_id);
    if (status < 0) return object_store_fail(err, status, "make", "a client");
    if (configure(store->ceph, credentials->ceph_conf, err) < 0) return vv_error_code(err);
    status = rados.connect(store->ceph);
    if (status == -ETIMEDOUT)
        return vv_fail(err, status, "no monitor of Ceph answers; check mon_host in CEPH_CONF");
    if (status < 0) {
        return vv_fail(err, -EACCES, "Ceph refuses us: %s; check the keyring and VARVE_CEPH_ID",
                       strerror(-status));
    }
    status = rados.ioctx_create(store->ceph, pool, &store->io);
    if (status == -ENOENT)
        return vv_fail(err, -EINVAL, "Ceph has no pool '%s'; see 'ceph osd pool create'", pool);
    return status < 0 ? object_store_fail(err, status, "open the pool", pool) : 0;
}

int object_store_open(const char *pool, const char *name_space,
                      const struct credentials *credentials, struct object_store **out,
                      vv_error *err) {
#define LIBRADOS_NAME(name) "rados_" #name,
    static const char *const names[] = {LIBRADOS_CALLS(LIBRADOS_NAME)};
    static struct dynamic_library library = {"librados.so.2", "a cluster", "librados2", names,
                                             VV_COUNT(names), &rados,      false};
    if (dynamic_load(&library, err) < 0) return vv_error_code(err);
    struct object_store *const store = calloc(1, sizeof *store);
    if (!store) return vv_fail_memory(err);
    if (connect_pool(store, pool, credentials, err) < 0) {
        object_store_close(store);
        return vv_error_code(err);
    }
    rados.ioctx_set_namespace(store->io, name_space);
    /* Or a write to a full pool would wait instead of failing. */
    rados.set_pool_full_try(store->io);
    *out = store;
    return 0;
}

void object_store_close(struct object_store *store) {
    if (!store) return;
    if (store->io) rados.ioctx_destroy(store->io);
    if (store->ceph) rados.shutdown(store->ceph);
    free(store);
}

int object_store_space(struct object_store *store, struct env_space *out) {
    struct rados_cluster_stat_t found = {0};
    const int status = rados.cluster_stat(store->ceph, &found);
    *out = (struct env_space){.total_bytes = found.kb * VV_KIB,
                              .free_bytes = found.kb_avail * VV_KIB,
                              .unused_bytes = found.kb_avail * VV_KIB};
    return status;
}

/* ---- Completions, which are librados's own under another name ---- */

static int keep_if_started(int status, rados_completion_t completion, struct completion **started) {
    if (status < 0 && completion) rados.aio_release(completion);
    if (status >= 0) *started = completion;
    return VV_MIN(status, 0);
}

bool completion_is_done(struct completion *c) {
    return rados.aio_is_complete(c);
}

int completion_wait(struct completion *c) {
    rados.aio_wait_for_complete(c);
    return rados.aio_get_return_value(c);
}

void completion_free(struct completion *c) {
    rados.aio_release(c);
}

/* ---- Reading ---- */

int object_store_read(struct object_store *store, const char *object, uint64_t offset, void *out,
                      size_t len) {
    return rados.read(store->io, object, out, len, offset);
}

int object_store_start_read(struct object_store *store, const char *object, uint64_t offset,
                            void *out, size_t len, struct completion **started) {
    rados_completion_t completion = NULL;
    int status = rados.aio_create_completion2(NULL, NULL, &completion);
    if (status == 0) status = rados.aio_read(store->io, object, completion, out, len, offset);
    return keep_if_started(status, completion, started);
}

static int run_read(struct object_store *store, rados_read_op_t op, const char *object,
                    vv_error *err) {
    const int status = rados.read_op_operate(op, store->io, object, 0);
    rados.release_read_op(op);
    return status < 0 ? object_store_fail(err, status, "read", object) : 0;
}

int object_store_stat(struct object_store *store, const char *object, uint64_t *size,
                      key_visitor *visit, void *context, vv_error *err) {
    rados_xattrs_iter_t attributes = NULL;
    rados_read_op_t op = rados.create_read_op();
    rados.read_op_stat(op, size, NULL, NULL);
    rados.read_op_getxattrs(op, &attributes, NULL);
    int status = run_read(store, op, object, err);
    const char *name = NULL;
    const char *value = NULL;
    size_t len = 0;
    while (status == 0 && rados.getxattrs_next(attributes, &name, &value, &len) == 0 && name)
        status = visit(context, name, slice_of(value, len), err);
    rados.getxattrs_end(attributes);
    return status;
}

/* Visits a page's keys, unless `status` says that reading it failed. Notes the last key. */
static int visit_page(int status, rados_omap_iter_t page, size_t skipped, key_visitor *visit,
                      void *context, char last[static OBJECT_STORE_NAME_SIZE], vv_error *err) {
    char *key = NULL;
    char *value = NULL;
    size_t key_len = 0;
    size_t len = 0;
    while (status == 0 && rados.omap_get_next2(page, &key, &value, &key_len, &len) == 0 && key) {
        (void)snprintf(last, OBJECT_STORE_NAME_SIZE, "%s", key);
        status = visit(context, key + skipped, slice_of(value, len), err);
    }
    rados.omap_get_end(page);
    return status;
}

int object_store_get_key(struct object_store *store, const char *object, const char *key,
                         key_visitor *visit, void *context, vv_error *err) {
    char last[OBJECT_STORE_NAME_SIZE];
    rados_omap_iter_t page = NULL;
    rados_read_op_t op = rados.create_read_op();
    rados.read_op_omap_get_vals_by_keys2(op, &key, 1, &(size_t){strlen(key)}, &page, NULL);
    return visit_page(run_read(store, op, object, err), page, 0, visit, context, last, err);
}

int object_store_list_keys(struct object_store *store, const char *object, const char *prefix,
                           key_visitor *visit, void *context, vv_error *err) {
    char last[OBJECT_STORE_NAME_SIZE] = "";
    int status = 0;
    for (unsigned char has_more = true; has_more && status == 0;) {
        rados_omap_iter_t page = NULL;
        rados_read_op_t op = rados.create_read_op();
        rados.read_op_omap_get_vals2(op, last, prefix, KEYS_A_PAGE, &page, &has_more, NULL);
        status = visit_page(run_read(store, op, object, err), page, strlen(prefix), visit, context,
                            last, err);
    }
    return status;
}

/* ---- Listing. Ceph's gives no sizes, so those are asked for many at a time. ---- */

struct size_request {
    char name[OBJECT_STORE_NAME_SIZE];
    uint64_t size;
    struct completion *completion;
};

static int request_size(struct object_store *store, const char *name, struct size_request *r,
                        vv_error *err) {
    (void)snprintf(r->name, sizeof r->name, "%s", name);
    rados_completion_t completion = NULL;
    int status = rados.aio_create_completion2(NULL, NULL, &completion);
    if (status == 0) status = rados.aio_stat(store->io, name, completion, &r->size, NULL);
    status = keep_if_started(status, completion, &r->completion);
    return status < 0 ? object_store_fail(err, status, "measure", name) : 0;
}

int object_store_list(struct object_store *store, env_visitor *visit, void *context,
                      vv_error *err) {
    rados_list_ctx_t objects = NULL;
    int found = rados.nobjects_list_open(store->io, &objects);
    if (found < 0) return object_store_fail(err, found, "list", "the store");
    int status = 0;
    while (status == 0 && found == 0) {
        struct size_request requests[STATS_AT_ONCE];
        const char *name = NULL;
        size_t count = 0;
        while (status == 0 && count < STATS_AT_ONCE &&
               (found = rados.nobjects_list_next(objects, &name, NULL, NULL)) == 0)
            if (strlen(name) < OBJECT_STORE_NAME_SIZE &&
                (status = request_size(store, name, &requests[count], err)) == 0)
                count++;
        /* Every request is waited for, also after a failure, since it writes to this stack. */
        for (const struct size_request *r = requests; r < requests + count; r++) {
            const int result = completion_wait(r->completion);
            completion_free(r->completion);
            if (status != 0 || result == -ENOENT) continue;
            status = result < 0 ? object_store_fail(err, result, "measure", r->name)
                                : visit(context, r->name, r->size, err);
        }
    }
    rados.nobjects_list_close(objects);
    if (status != 0 || found == -ENOENT) return status;
    return object_store_fail(err, found, "list", "the store");
}

/* ---- Transactions, which are librados's write operations ---- */

struct transaction *transaction_new(void) {
    return rados.create_write_op();
}

void transaction_add(struct transaction *t, struct step step) {
    const char *const value = step.value.len ? (const char *)step.value.ptr : "";
    const size_t len = step.value.len;
    const size_t name_len = step.name ? strlen(step.name) : 0;
    switch (step.kind) {
    case STEP_REQUIRE_OBJECT:
        rados.write_op_assert_exists(t);
        break;
    case STEP_CREATE:
        rados.write_op_create(t, LIBRADOS_CREATE_EXCLUSIVE, NULL);
        break;
    case STEP_REQUIRE_ATTRIBUTE:
        rados.write_op_cmpxattr(t, step.name, LIBRADOS_CMPXATTR_OP_EQ, value, len);
        break;
    case STEP_REQUIRE_KEY:
        rados.write_op_omap_cmp2(t, step.name, LIBRADOS_CMPXATTR_OP_EQ, value, name_len, len, NULL);
        break;
    case STEP_REQUIRE_ANY_VALUE:
        rados.write_op_omap_cmp2(t, step.name, LIBRADOS_CMPXATTR_OP_GT, "", name_len, 0, NULL);
        break;
    case STEP_SET_ATTRIBUTE:
        rados.write_op_setxattr(t, step.name, value, len);
        break;
    case STEP_SET_KEY:
        if (len == 0)
            rados.write_op_omap_rm_keys2(t, &step.name, &name_len, 1);
        else
            rados.write_op_omap_set2(t, &step.name, &value, &name_len, &len, 1);
        break;
    case STEP_WRITE:
        rados.write_op_write(t, value, len, step.offset);
        break;
    case STEP_REPLACE:
        rados.write_op_write_full(t, value, len);
        break;
    case STEP_TRUNCATE:
        rados.write_op_truncate(t, step.offset);
        break;
    case STEP_REMOVE:
        rados.write_op_remove(t);
        break;
    }
}

int transaction_commit(struct transaction *t, struct object_store *store, const char *object) {
    const int status = rados.write_op_operate(t, store->io, object, NULL, 0);
    rados.release_write_op(t);
    return VV_MIN(status, 0);
}

int transaction_start(struct transaction *t, struct object_store *store, const char *object,
                      struct completion **started) {
    rados_completion_t completion = NULL;
    int status = rados.aio_create_completion2(NULL, NULL, &completion);
    if (status == 0) status = rados.aio_write_op_operate(t, store->io, completion, object, NULL, 0);
    rados.release_write_op(t);
    return keep_if_started(status, completion, started);
}

void transaction_abandon(struct transaction *t) {
    rados.release_write_op(t);
}
