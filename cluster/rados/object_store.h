/* All that varve asks of Ceph: one namespace of objects, each of which has bytes, attributes and a
 * sorted map of keys, and transactions that check and change one object atomically. librados.c
 * implements it, and the tests link an in-memory form in its place.
 *
 * Any thread may call anything. Every call times out, and a transaction that has timed out may
 * still be applied later. A missing object is -ENOENT. Calls that take no `err` return a negative
 * errno for object_store_fail. */
#pragma once

#include "base/address.h"
#include "base/env/env.h"

enum {
    OBJECT_STORE_NAME_SIZE = 128 /* Holds the name of any object or key of ours. */
};

struct object_store;

int object_store_open(const char *pool, const char *name_space,
                      const struct credentials *credentials, struct object_store **out,
                      vv_error *err);
void object_store_close(struct object_store *store); /* Accepts NULL. */

/* The space of all of Ceph's disks, before replication. */
int object_store_space(struct object_store *store, struct env_space *out);

/* A quota that is used up becomes -ENOSPC, as on a disk. */
static inline int object_store_fail(vv_error *err, int code, const char *verb, const char *name) {
    return vv_fail(err, code == -EDQUOT ? -ENOSPC : code, "%s %s in Ceph: %s", verb, name,
                   strerror(-code));
}

/* A read or a transaction that is under way. Wait for it before freeing it. */
struct completion;

bool completion_is_done(struct completion *c);
int completion_wait(struct completion *c); /* Returns the result, as often as it is called. */
void completion_free(struct completion *c);

/* The result of a read is the number of bytes, which is less than `len` at the object's end. */
int object_store_read(struct object_store *store, const char *object, uint64_t offset, void *out,
                      size_t len);
int object_store_start_read(struct object_store *store, const char *object, uint64_t offset,
                            void *out, size_t len, struct completion **started);

/* A non-zero result ends the visits, and is returned. A long listing is not of one instant. */
typedef int key_visitor(void *context, const char *name, vv_slice value, vv_error *err);

/* Gives the object's size and visits its attributes, as of one instant. */
int object_store_stat(struct object_store *store, const char *object, uint64_t *size,
                      key_visitor *visit, void *context, vv_error *err);

/* These visit one key if it is there, or in order all that have the prefix, without that. */
int object_store_get_key(struct object_store *store, const char *object, const char *key,
                         key_visitor *visit, void *context, vv_error *err);
int object_store_list_keys(struct object_store *store, const char *object, const char *prefix,
                           key_visitor *visit, void *context, vv_error *err);

/* Visits every object, in no order. */
int object_store_list(struct object_store *store, env_visitor *visit, void *context, vv_error *err);

/* A missing attribute or key compares as empty. A step that changes a missing object makes it. */
enum step_kind {
    STEP_REQUIRE_OBJECT,    /* Or else -ENOENT. */
    STEP_CREATE,            /* -EEXIST if the object is there. */
    STEP_REQUIRE_ATTRIBUTE, /* -ECANCELED unless it equals `value`, which must be text. */
    STEP_REQUIRE_KEY,       /* -ECANCELED unless it equals `value`. */
    STEP_REQUIRE_ANY_VALUE, /* -ECANCELED if the key is missing. */
    STEP_SET_ATTRIBUTE,
    STEP_SET_KEY,  /* An empty value deletes it. */
    STEP_WRITE,    /* At `offset`. */
    STEP_REPLACE,  /* All of the bytes. */
    STEP_TRUNCATE, /* To `offset` bytes. */
    STEP_REMOVE,
};

struct step {
    enum step_kind kind;
    const char *name; /* Of the attribute or key. */
    vv_slice value;
    uint64_t offset;
};

/* Its steps are applied wholly or not at all, and are durable once it has succeeded. Requirements
 * must come before the changes that would affect them. */
struct transaction;

struct transaction *transaction_new(void);                     /* Never NULL. */
void transaction_add(struct transaction *t, struct step step); /* Copies the step. */

/* Each of these three frees it. One process's transactions on an object are applied in order. */
int transaction_commit(struct transaction *t, struct object_store *store, const char *object);
int transaction_start(struct transaction *t, struct object_store *store, const char *object,
                      struct completion **started);
void transaction_abandon(struct transaction *t);
