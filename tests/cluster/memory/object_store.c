/* cluster/rados/object_store.h, on the in-memory engines. They have one pool. */
#include "cluster/rados/object_store.h"

#include <stdio.h>
#include <stdlib.h>

#include "tests/cluster/memory/connection.h"
#include "tests/support/cluster_rig.h"

enum {
    TIMEOUT_MS = 30 * 1000
};

struct object_store {
    struct connection *connection;
    char prefix[ADDRESS_MAX_NAME + sizeof "/"];
};

struct completion {
    struct request request;
    void *out; /* For a read's bytes. */
    pthread_mutex_t mu;
    _Atomic bool is_done;
    int result;
};

struct transaction {
    struct buf steps;
};

static void *allocate(size_t size) {
    void *const memory = calloc(1, size);
    VV_ASSERT(memory);
    return memory;
}

int object_store_open(const char *pool, const char *name_space,
                      const struct credentials *credentials, struct object_store **out,
                      vv_error *err) {
    (void)credentials;
    if (strcmp(pool, CLUSTER_POOL) != 0)
        return vv_fail(err, -EINVAL, "Ceph has no pool '%s'", pool);
    *out = allocate(sizeof **out);
    (*out)->connection = connection_open(TO_CEPH, TIMEOUT_MS);
    (void)snprintf((*out)->prefix, sizeof(*out)->prefix, "%s/", name_space);
    return 0;
}

void object_store_close(struct object_store *store) {
    if (store) connection_close(store->connection);
    free(store);
}

/* As Ceph does without a manager daemon. */
int object_store_space(struct object_store *store, struct env_space *out) {
    (void)store;
    *out = (struct env_space){0};
    return 0;
}

static struct completion *start(struct object_store *store, struct request request,
                                enum request_kind kind, void *out) {
    struct completion *const c = allocate(sizeof *c);
    c->request = request;
    c->out = out;
    pthread_mutex_init(&c->mu, NULL);
    request_send(store->connection, &c->request, kind);
    return c;
}

bool completion_is_done(struct completion *c) {
    return c->is_done || request_is_answered(&c->request);
}

int completion_wait(struct completion *c) {
    pthread_mutex_lock(&c->mu);
    if (!c->is_done) {
        c->result = request_wait(&c->request);
        if (c->result > 0) memcpy(c->out, c->request.body.ptr, c->request.body.len);
        buf_free(&c->request.body);
        c->is_done = true;
    }
    pthread_mutex_unlock(&c->mu);
    return c->result;
}

void completion_free(struct completion *c) {
    VV_ASSERT(c->is_done);
    pthread_mutex_destroy(&c->mu);
    free(c);
}

static int finish(struct completion *c) {
    const int result = completion_wait(c);
    completion_free(c);
    return result;
}

int object_store_start_read(struct object_store *store, const char *object, uint64_t offset,
                            void *out, size_t len, struct completion **started) {
    struct request r = request_named(store->prefix, object);
    buf_put_u64(&r.body, offset);
    buf_put_u64(&r.body, len);
    *started = start(store, r, REQUEST_READ, out);
    return 0;
}

int object_store_read(struct object_store *store, const char *object, uint64_t offset, void *out,
                      size_t len) {
    struct completion *c = NULL;
    (void)object_store_start_read(store, object, offset, out, len, &c);
    return finish(c);
}

/* Makes a request whose reply is a list, after a size if one is wanted. */
static int visit_reply(struct object_store *store, enum request_kind kind, const char *object,
                       const char *argument, uint64_t *size, key_visitor *visit, void *context,
                       vv_error *err) {
    struct request r = request_named(store->prefix, object);
    buf_put_sized(&r.body, slice_of_string(argument));
    int status = request_call(store->connection, &r, kind);
    if (status < 0) status = object_store_fail(err, status, "read", object);
    struct cursor reply = cursor_over(buf_slice(&r.body));
    if (status == 0 && size) *size = cursor_u64(&reply);
    while (status == 0 && cursor_more(&reply)) {
        const vv_slice name = cursor_sized(&reply);
        char text[OBJECT_STORE_NAME_SIZE] = "";
        VV_ASSERT(name.len < sizeof text);
        (void)slice_copy_to(&(uint8_t *){(uint8_t *)text}, name);
        status = visit(context, text, cursor_sized(&reply), err);
    }
    buf_free(&r.body);
    return status;
}

int object_store_stat(struct object_store *store, const char *object, uint64_t *size,
                      key_visitor *visit, void *context, vv_error *err) {
    return visit_reply(store, REQUEST_STAT, object, "", size, visit, context, err);
}

int object_store_get_key(struct object_store *store, const char *object, const char *key,
                         key_visitor *visit, void *context, vv_error *err) {
    return visit_reply(store, REQUEST_GET_KEY, object, key, NULL, visit, context, err);
}

int object_store_list_keys(struct object_store *store, const char *object, const char *prefix,
                           key_visitor *visit, void *context, vv_error *err) {
    return visit_reply(store, REQUEST_LIST_KEYS, object, prefix, NULL, visit, context, err);
}

struct listing {
    env_visitor *visit;
    void *context;
};

static int visit_object(void *listing, const char *name, vv_slice size, vv_error *err) {
    const struct listing *const l = listing;
    struct cursor c = cursor_over(size);
    return l->visit(l->context, name, cursor_u64(&c), err);
}

int object_store_list(struct object_store *store, env_visitor *visit, void *context,
                      vv_error *err) {
    return visit_reply(store, REQUEST_LIST, "", "", NULL, visit_object,
                       &(struct listing){visit, context}, err);
}

struct transaction *transaction_new(void) {
    return allocate(sizeof(struct transaction));
}

void transaction_add(struct transaction *t, struct step step) {
    buf_put_u8(&t->steps, (uint8_t)step.kind);
    buf_put_sized(&t->steps, slice_of_string(step.name ? step.name : ""));
    buf_put_sized(&t->steps, step.value);
    buf_put_u64(&t->steps, step.offset);
}

void transaction_abandon(struct transaction *t) {
    buf_free(&t->steps);
    free(t);
}

int transaction_start(struct transaction *t, struct object_store *store, const char *object,
                      struct completion **started) {
    struct request r = request_named(store->prefix, object);
    buf_put(&r.body, buf_slice(&t->steps));
    transaction_abandon(t);
    *started = start(store, r, REQUEST_TRANSACTION, NULL);
    return 0;
}

int transaction_commit(struct transaction *t, struct object_store *store, const char *object) {
    struct completion *c = NULL;
    (void)transaction_start(t, store, object, &c);
    return finish(c);
}
