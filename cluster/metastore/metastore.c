#include "cluster/metastore/metastore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/frame.h"
#include "cluster/rados/object_store.h"

#define FORMAT_KEY "format"

enum {
    KEYS_A_PAGE = 1024 /* The most that an OSD gives, unless it is told otherwise. */
};

struct metastore_key metastore_key(const char *prefix, uint64_t id) {
    struct metastore_key key;
    (void)snprintf(key.text, sizeof key.text, "%s%016" PRIx64, prefix, id);
    return key;
}

struct metastore_key metastore_key_named(const char *prefix, const char *name) {
    struct metastore_key key;
    const int len = snprintf(key.text, sizeof key.text, "%s%s", prefix, name);
    VV_ASSERT((size_t)len < sizeof key.text);
    return key;
}

uint64_t metastore_id_of(const char *text) {
    return strtoull(text, NULL, 16);
}

/* ---- Reading ---- */

/* Runs the operation and visits its keys. *last becomes the last one. */
static int visit_page(struct pool *pool, rados_read_op_t op, rados_omap_iter_t page, size_t skipped,
                      metastore_visitor *visit, void *context, struct metastore_key *last,
                      vv_error *err) {
    int status = rados.read_op_operate(op, pool_io(pool), METASTORE_OBJECT, 0);
    rados.release_read_op(op);
    status = status < 0 ? librados_fail(err, status, "read", "the store's board") : 0;
    char *key = NULL;
    char *value = NULL;
    size_t key_len = 0;
    size_t value_len = 0;
    while (status == 0 && rados.omap_get_next2(page, &key, &value, &key_len, &value_len) == 0 &&
           key) {
        (void)snprintf(last->text, sizeof last->text, "%s", key);
        status = visit(context, key + skipped, slice_of(value, value_len), err);
    }
    rados.omap_get_end(page);
    return status;
}

static int keep_value(void *value, const char *name, vv_slice found, vv_error *err) {
    (void)name;
    buf_set(value, found);
    return buf_check(value, err) < 0 ? vv_error_code(err) : 1;
}

int metastore_get(struct pool *pool, const char *key, struct buf *value, vv_error *err) {
    rados_read_op_t op = rados.create_read_op();
    rados_omap_iter_t page = NULL;
    rados.read_op_omap_get_vals_by_keys2(op, &key, 1, &(size_t){strlen(key)}, &page, NULL);
    buf_clear(value);
    return visit_page(pool, op, page, 0, keep_value, value, &(struct metastore_key){0}, err);
}

int metastore_get_number(struct pool *pool, const char *key, uint64_t *out, vv_error *err) {
    struct buf value = {0};
    int found = metastore_get(pool, key, &value, err);
    if (found > 0 && value.len != sizeof *out)
        found = vv_fail(err, -EBADMSG, "the board's '%s' is malformed", key);
    if (found >= 0) *out = found ? load_u64(value.ptr) : 0;
    buf_free(&value);
    return found;
}

int metastore_list(struct pool *pool, const char *prefix, metastore_visitor *visit, void *context,
                   vv_error *err) {
    struct metastore_key last = {""};
    int status = 0;
    for (unsigned char has_more = true; has_more && status == 0;) {
        rados_read_op_t op = rados.create_read_op();
        rados_omap_iter_t page = NULL;
        rados.read_op_omap_get_vals2(op, last.text, prefix, KEYS_A_PAGE, &page, &has_more, NULL);
        status = visit_page(pool, op, page, strlen(prefix), visit, context, &last, err);
    }
    return status;
}

int metastore_exists(struct pool *pool, vv_error *err) {
    uint64_t format = 0;
    const int found = metastore_get_number(pool, FORMAT_KEY, &format, err);
    if (found < 0) return found == -ENOENT ? 0 : found;
    if (format == FORMAT_ORIGINAL) return 1;
    return vv_fail(err, -EPROTONOSUPPORT,
                   "it has format %" PRIu64 " and this varve reads %d; use a newer varve", format,
                   FORMAT_ORIGINAL);
}

/* ---- Changing ---- */

int writer_id_check(const struct writer_id *writer, vv_error *err) {
    if (!writer->is_lost) return 0;
    return vv_fail(err, -ENOLCK, "this process has lost its place in the cluster");
}

int writer_id_confirm(struct writer_id *writer, vv_error *err) {
    uint64_t is_alive = true;
    if (writer->node && !writer->is_lost &&
        metastore_get_number(writer->pool, metastore_key(METASTORE_ALIVE, writer->node).text,
                             &is_alive, err) < 0)
        return vv_error_code(err);
    if (!is_alive) writer->is_lost = true;
    return writer_id_check(writer, err);
}

struct metastore_change metastore_begin(struct writer_id *writer) {
    const struct metastore_change change = {.writer = writer, .operation = rados.create_write_op()};
    rados.write_op_assert_exists(change.operation);
    if (writer->node)
        metastore_require_number(change, metastore_key(METASTORE_ALIVE, writer->node).text, true);
    return change;
}

void metastore_require(struct metastore_change change, const char *key, vv_slice value) {
    rados.write_op_omap_cmp2(change.operation, key, LIBRADOS_CMPXATTR_OP_EQ,
                             value.len ? (const char *)value.ptr : "", strlen(key), value.len,
                             NULL);
}

void metastore_require_present(struct metastore_change change, const char *key) {
    rados.write_op_omap_cmp2(change.operation, key, LIBRADOS_CMPXATTR_OP_GT, "", strlen(key), 0,
                             NULL);
}

void metastore_delete(struct metastore_change change, const char *key) {
    rados.write_op_omap_rm_keys2(change.operation, &key, &(size_t){strlen(key)}, 1);
}

void metastore_put(struct metastore_change change, const char *key, vv_slice value) {
    const char *const bytes = (const char *)value.ptr;
    if (value.len == 0)
        metastore_delete(change, key);
    else
        rados.write_op_omap_set2(change.operation, &key, &bytes, &(size_t){strlen(key)}, &value.len,
                                 1);
}

void metastore_require_number(struct metastore_change change, const char *key, uint64_t number) {
    uint8_t value[sizeof number];
    store_u64(value, number);
    metastore_require(change, key, slice_of(value, number ? sizeof value : 0));
}

void metastore_put_number(struct metastore_change change, const char *key, uint64_t number) {
    uint8_t value[sizeof number];
    store_u64(value, number);
    metastore_put(change, key, slice_of(value, number ? sizeof value : 0));
}

static int operate(struct metastore_change change) {
    const int status = rados.write_op_operate(change.operation, pool_io(change.writer->pool),
                                              METASTORE_OBJECT, NULL, 0);
    rados.release_write_op(change.operation);
    return status;
}

int metastore_commit(struct metastore_change change, vv_error *err) {
    struct writer_id *const writer = change.writer;
    int status = writer_id_check(writer, err);
    if (status == 0 && change.lacks_catalog_lock)
        status = vv_fail(err, -EPERM, "the change needs the catalog's lock, which was not taken");
    if (status < 0) {
        rados.release_write_op(change.operation);
        return status;
    }
    status = operate(change);
    if (status >= 0) return 0;
    if (status == -ECANCELED) {
        if (writer_id_confirm(writer, err) == -ENOLCK) return -ENOLCK;
        return vv_fail(err, -EAGAIN, "another process changed the store meanwhile");
    }
    status = librados_fail(err, status, "change", "the store's board");
    /* One that timed out may still be applied, so only fencing can say what the metastore has. */
    if (status != -ENOSPC && writer->node) writer->is_lost = true;
    return status;
}

int metastore_create(struct pool *pool, vv_error *err) {
    const struct metastore_change change = {.writer = &(struct writer_id){.pool = pool},
                                            .operation = rados.create_write_op()};
    rados.write_op_create(change.operation, LIBRADOS_CREATE_EXCLUSIVE, NULL);
    metastore_put_number(change, FORMAT_KEY, FORMAT_ORIGINAL);
    const int status = operate(change);
    return status < 0 ? librados_fail(err, status, "create", "the store's board") : 0;
}
