#include "cluster/metastore/metastore.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/frame.h"

#define FORMAT_KEY "format"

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

struct metastore_key metastore_key_under(const char *prefix, uint64_t id, const char *name) {
    return metastore_key_named(metastore_key_named(metastore_key(prefix, id).text, "/").text, name);
}

uint64_t metastore_id_of(const char *text) {
    return strtoull(text, NULL, 16);
}

/* ---- Reading ---- */

static int keep_value(void *value, const char *name, vv_slice found, vv_error *err) {
    (void)name;
    buf_set(value, found);
    return buf_check(value, err) < 0 ? vv_error_code(err) : 1;
}

int metastore_get(struct pool *pool, const char *key, struct buf *value, vv_error *err) {
    buf_clear(value);
    return object_store_get_key(pool->objects, METASTORE_OBJECT, key, keep_value, value, err);
}

int metastore_get_number(struct pool *pool, const char *key, uint64_t *out, vv_error *err) {
    struct buf value = {0};
    int found = metastore_get(pool, key, &value, err);
    if (found > 0 && value.len != sizeof *out)
        found = vv_fail(err, -EBADMSG, "the metastore's '%s' is malformed", key);
    if (found >= 0) *out = found ? load_u64(value.ptr) : 0;
    buf_free(&value);
    return found;
}

int metastore_list(struct pool *pool, const char *prefix, key_visitor *visit, void *context,
                   vv_error *err) {
    return object_store_list_keys(pool->objects, METASTORE_OBJECT, prefix, visit, context, err);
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
    const struct metastore_change change = {.writer = writer, .transaction = transaction_new()};
    transaction_add(change.transaction, (struct step){.kind = STEP_REQUIRE_OBJECT});
    if (writer->node)
        metastore_require_number(change, metastore_key(METASTORE_ALIVE, writer->node).text, true);
    return change;
}

void metastore_require(struct metastore_change change, const char *key, vv_slice value) {
    transaction_add(change.transaction, (struct step){STEP_REQUIRE_KEY, key, .value = value});
}

void metastore_require_present(struct metastore_change change, const char *key) {
    transaction_add(change.transaction, (struct step){STEP_REQUIRE_ANY_VALUE, .name = key});
}

void metastore_put(struct metastore_change change, const char *key, vv_slice value) {
    transaction_add(change.transaction, (struct step){STEP_SET_KEY, key, .value = value});
}

void metastore_delete(struct metastore_change change, const char *key) {
    metastore_put(change, key, SLICE_EMPTY);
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

int metastore_commit(struct metastore_change change, vv_error *err) {
    struct writer_id *const writer = change.writer;
    int status = writer_id_check(writer, err);
    if (status == 0 && change.lacks_catalog_lock)
        status = vv_fail(err, -EPERM, "the change needs the catalog's lock, which was not taken");
    if (status < 0) {
        transaction_abandon(change.transaction);
        return status;
    }
    status = transaction_commit(change.transaction, writer->pool->objects, METASTORE_OBJECT);
    if (status == 0) return 0;
    if (status == -ECANCELED) {
        if (writer_id_confirm(writer, err) == -ENOLCK) return -ENOLCK;
        return vv_fail(err, -EAGAIN, "another process changed the store meanwhile");
    }
    status = object_store_fail(err, status, "change", "the metastore");
    /* A change that timed out may still be applied. Only fencing this node settles whether it is.
     */
    if (status != -ENOSPC && writer->node) writer->is_lost = true;
    return status;
}

int metastore_set(struct writer_id *writer, const char *key, vv_slice value, vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_put(change, key, value);
    return metastore_commit(change, err);
}

int metastore_set_number(struct writer_id *writer, const char *key, uint64_t number,
                         vv_error *err) {
    const struct metastore_change change = metastore_begin(writer);
    metastore_put_number(change, key, number);
    return metastore_commit(change, err);
}

int metastore_create(struct pool *pool, vv_error *err) {
    const struct metastore_change change = {.transaction = transaction_new()};
    transaction_add(change.transaction, (struct step){.kind = STEP_CREATE});
    metastore_put_number(change, FORMAT_KEY, FORMAT_ORIGINAL);
    const int status = transaction_commit(change.transaction, pool->objects, METASTORE_OBJECT);
    return status < 0 ? object_store_fail(err, status, "create", "the metastore") : 0;
}
