/* Opening and closing a session, and the calls about the store as a whole. */
#include <unistd.h>

#include "rpc/client/connection.h"
#include "rpc/framing.h"
#include "rpc/sent_batch.h"

/* For system_outline, which the table commands use to learn when the store was made. */
static struct varve *remote_system_store(struct varve *db) {
    return db;
}

const struct backend remote_backend = {.system_store = remote_system_store,
#define REMOTE_ENTRY(result, name, ...) .name = remote_##name,
                                       BACKEND_LIBRARY_CALLS(REMOTE_ENTRY)
#undef REMOTE_ENTRY
};

static int await_welcome(int fd, vv_error *err) {
    Wire__Reply *reply = NULL;
    int status = wire_receive_reply(fd, &reply, err);
    if (status == -ECONNRESET || status == -ECONNABORTED)
        return vv_fail(err, -ESHUTDOWN, "the daemon is stopping");
    if (status < 0) return status;
    status = reply->kind_case == WIRE__REPLY__KIND_END
                 ? wire_outcome(reply->end, err)
                 : vv_fail(err, -EPROTO, "the daemon's reply does not fit the request");
    wire__reply__free_unpacked(reply, NULL);
    return status;
}

int remote_open(const struct target *target, const struct varve_options *options,
                struct varve **out, vv_error *err) {
    Wire__OpenSession session = WIRE__OPEN_SESSION__INIT;
    session.version = SESSION_VERSION;
    session.read_only = options->read_only;
    session.expects_encryption = options->secret.len > 0;
    Wire__Request request = WIRE__REQUEST__INIT;
    request.kind_case = WIRE__REQUEST__KIND_OPEN_SESSION;
    request.open_session = &session;
    const int fd = target_send(target, &request, err);
    if (fd < 0) return fd;
    int status = await_welcome(fd, err);
    if (status == 0 && options->mode == VARVE_CREATE_NEW)
        status = vv_fail(err, -EEXIST, "there is a store already, and it is mounted");
    struct connection *const c = status == 0 ? malloc(sizeof *c) : NULL;
    if (!c) {
        close(fd);
        return status < 0 ? status : vv_fail_memory(err);
    }
    *c = (struct connection){.backend = &remote_backend, .fd = fd};
    pthread_mutex_init(&c->tables_mu, NULL);
    pthread_mutex_init(&c->mu, NULL);
    *out = (struct varve *)c;
    return 0;
}

int remote_close(struct varve *db, vv_error *err) {
    struct connection *const c = connection_of(db);
    int status = c->has_unsynced ? remote_sync(db, err) : 0;
    if (c->was_unmounted) status = 0;
    if (status < 0) vv_error_prefix(err, "what was committed stands, but may not be durable");
    if (c->fd >= 0) close(c->fd);
    connection_free_tables(c);
    pthread_mutex_destroy(&c->mu);
    pthread_mutex_destroy(&c->tables_mu);
    free(c);
    return status;
}

static int ask(struct varve *db, struct call call, int64_t *number, vv_error *err) {
    return connection_ask(connection_of(db), call, number, err);
}

int remote_sync(struct varve *db, vv_error *err) {
    const bool had_unsynced = atomic_exchange(&connection_of(db)->has_unsynced, false);
    const int status = ask(db, (struct call){.method = CALL_SYNC}, NULL, err);
    if (status < 0 && had_unsynced) connection_of(db)->has_unsynced = true;
    return status;
}

int remote_change_secret(struct varve *db, vv_slice secret, vv_error *err) {
    (void)db, (void)secret;
    return vv_fail(err, -EOPNOTSUPP,
                   "a secret cannot be changed through a mount, which took none; run 'varve key', "
                   "or unmount first");
}

int remote_check_room(struct varve *db, vv_error *err) {
    return ask(db, (struct call){.method = CALL_CHECK_ROOM}, NULL, err);
}

int remote_flush(struct varve *db, vv_error *err) {
    return ask(db, (struct call){.method = CALL_FLUSH}, NULL, err);
}

static int fetch(struct varve *db, struct call call, struct reply *reply, vv_error *err) {
    return connection_call(connection_of(db), call, NULL, reply, err);
}

int remote_status(struct varve *db, struct varve_status *out, vv_error *err) {
    struct reply reply = {0};
    const int status = fetch(db, (struct call){.method = CALL_STATUS}, &reply, err);
    if (status == 0) {
        *out = (struct varve_status){0};
        code_status(&reply.given, out);
    }
    return reply_end(&reply, status, err);
}

int remote_statistics(struct varve *db, struct varve_statistics *out, vv_error *err) {
    struct reply reply = {0};
    const int status = fetch(db, (struct call){.method = CALL_STATISTICS}, &reply, err);
    if (status == 0) {
        *out = (struct varve_statistics){0};
        code_statistics(&reply.given, out);
    }
    return reply_end(&reply, status, err);
}

int remote_region_list(struct varve *db, varve_region_visitor *visit, void *context,
                       vv_error *err) {
    struct reply reply = {0};
    int status = fetch(db, (struct call){.method = CALL_REGION_LIST}, &reply, err);
    while (status == 0 && cursor_more(&reply.given.in)) {
        struct varve_region region = {0};
        code_region(&reply.given, &region);
        if (!reply.given.in.bad) status = visit(context, &region);
    }
    return reply_end(&reply, status, err);
}

int remote_gc(struct varve *db, uint64_t *freed_bytes, vv_error *err) {
    int64_t freed = 0;
    const int status = ask(db, (struct call){.method = CALL_GC}, &freed, err);
    if (status == 0 && freed_bytes) *freed_bytes = (uint64_t)freed;
    return status;
}

int remote_gc_estimate(struct varve *db, const struct varve_policy *policy, uint64_t *bytes,
                       vv_error *err) {
    struct buf added = {0};
    if (policy) {
        struct varve_policy copy = *policy;
        code_policy(WRITER(&added), &copy);
    }
    struct reply reply = {0};
    const int status = connection_call(connection_of(db), (struct call){.method = CALL_GC_ESTIMATE},
                                       &added, &reply, err);
    if (status == 0) *bytes = (uint64_t)reply.number;
    return reply_end(&reply, status, err);
}

int remote_erase(struct varve *db, const struct varve_erasure *places, size_t count,
                 vv_error *err) {
    struct buf added = {0};
    for (size_t i = 0; i < count; i++) {
        struct varve_erasure place = places[i];
        uint32_t table = 0;
        if (connection_number_table(connection_of(db), place.table, &table, err) < 0) {
            buf_free(&added);
            return vv_error_code(err);
        }
        code_erasure(WRITER(&added), &table, &place);
    }
    struct reply reply = {0};
    const struct call call = {.method = CALL_ERASE, .number = (int64_t)count};
    return reply_end(&reply, connection_call(connection_of(db), call, &added, &reply, err), err);
}
