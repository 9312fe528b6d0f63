/* The metastore: one object whose keys hold all of a store's small, changing state. Because it is
 * one object, a single transaction can check that its writer has not been fenced and make a change.
 * docs/format.md lists the keys. Any thread may call anything. */
#pragma once

#include <stdatomic.h>

#include "base/buf.h"
#include "cluster/rados/pool.h"

#define METASTORE_OBJECT "board"
#define METASTORE_ALIVE "alive/"
#define METASTORE_FILES "object/"
#define METASTORE_OWNERS "owner/"
#define METASTORE_CATALOG_LOCK "pen"

struct metastore_key {
    char text[OBJECT_STORE_NAME_SIZE];
};

/* These spell PREFIXID, PREFIXNAME and PREFIXID/NAME, with the id in hexadecimal. */
struct metastore_key metastore_key(const char *prefix, uint64_t id);
struct metastore_key metastore_key_named(const char *prefix, const char *name);
struct metastore_key metastore_key_under(const char *prefix, uint64_t id, const char *name);
uint64_t metastore_id_of(const char *text); /* Reads the id at the start of the text. */

/* -EEXIST if the store has one. */
int metastore_create(struct pool *pool, vv_error *err);

/* Returns whether there is one; -EPROTONOSUPPORT if it is of another format. */
int metastore_exists(struct pool *pool, vv_error *err);

/* Returns 1 and the value, which is never empty, or 0. */
int metastore_get(struct pool *pool, const char *key, struct buf *value, vv_error *err);

/* Likewise for a value that is one number, and is 0 if it is missing. */
int metastore_get_number(struct pool *pool, const char *key, uint64_t *out, vv_error *err);

/* As object_store_list_keys. */
int metastore_list(struct pool *pool, const char *prefix, key_visitor *visit, void *context,
                   vv_error *err);

/* Who changes the metastore. A node's changes take effect only while it has a METASTORE_ALIVE key,
 * and removing that is what fences it. */
struct writer_id {
    struct pool *pool;
    uint64_t node;        /* 0 for a client. */
    _Atomic bool is_lost; /* It is fenced, or unsure whether a change was made, and stops. */
    bool is_exclusive;    /* It has exclusive access, and so needs no catalog lock. */
};

/* Both give -ENOLCK if the writer is lost. Only the second asks the metastore. */
int writer_id_check(const struct writer_id *writer, vv_error *err);
int writer_id_confirm(struct writer_id *writer, vv_error *err);

/* Made wholly or not at all. Every one that is begun must be committed. */
struct metastore_change {
    struct writer_id *writer;
    struct transaction *transaction;
    bool lacks_catalog_lock; /* See catalog_lock_begin. */
};

struct metastore_change metastore_begin(struct writer_id *writer);

/* An empty value stands for a missing key. */
void metastore_require(struct metastore_change change, const char *key, vv_slice value);
void metastore_put(struct metastore_change change, const char *key, vv_slice value);

/* Likewise for numbers, where 0 stands for a missing key. */
void metastore_require_number(struct metastore_change change, const char *key, uint64_t number);
void metastore_put_number(struct metastore_change change, const char *key, uint64_t number);

void metastore_require_present(struct metastore_change change, const char *key);
void metastore_delete(struct metastore_change change, const char *key);

/* Durable when it returns. Nothing has changed after -EAGAIN, which says that a requirement did not
 * hold, or after -ENOSPC. */
int metastore_commit(struct metastore_change change, vv_error *err);

/* A whole change that puts one key, and requires nothing more than metastore_begin does. */
int metastore_set(struct writer_id *writer, const char *key, vv_slice value, vv_error *err);
int metastore_set_number(struct writer_id *writer, const char *key, uint64_t number, vv_error *err);
