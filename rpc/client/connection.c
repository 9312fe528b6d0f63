#include "rpc/client/connection.h"

#include <unistd.h>

#include "rpc/cell_block.h"

enum {
    ANSWER_MAX_BYTES = INT32_MAX - WIRE_HEADER_SIZE, /* A listing has no limit of its own. */
    MAX_KEPT_BYTES = 2 * CELL_BLOCK_BYTES,           /* So that a scan's pages reuse the buffer. */
};

/* ---- Opening and closing ---- */

/* For system_outline, which the table commands use to learn when the store was made. */
static struct varve *remote_system_store(struct varve *db) {
    return db;
}

#define REMOTE_ENTRY(result, name, ...) .name = remote_##name,
const struct backend remote_backend = {.system_store = remote_system_store,
                                       .system_hold_rules = remote_system_hold_rules,
                                       BACKEND_LIBRARY_CALLS(REMOTE_ENTRY)};
#undef REMOTE_ENTRY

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
    Wire__OpenSession *const session =
        WIRE_NEW(open_session, .version = SESSION_VERSION, .read_only = options->read_only,
                 .expects_encryption = options->secret.len > 0);
    const int fd = target_send(target, WIRE_REQUEST(OPEN_SESSION, .open_session = session), err);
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
    buf_free(&c->received);
    connection_free_tables(c);
    pthread_mutex_destroy(&c->mu);
    pthread_mutex_destroy(&c->tables_mu);
    free(c);
    return status;
}

/* ---- Calls ---- */

/* NULL if it fails. */
static Wire__Answer *receive_locked(struct connection *c, vv_error *err) {
    if (wire_receive_ahead(c->fd, WIRE_HEADER_SIZE, 0, &c->received, err) < 0) return NULL;
    const int size = wire_body_size_within(c->received.ptr, ANSWER_MAX_BYTES, err);
    if (size < 0 ||
        wire_receive_ahead(c->fd, WIRE_HEADER_SIZE + (size_t)size, 0, &c->received, err) < 0)
        return NULL;
    vv_slice rest = buf_slice(&c->received);
    ProtobufCMessage *const message =
        wire_decode_within(&rest, &wire__answer__descriptor, ANSWER_MAX_BYTES, err);
    wire_consume(&c->received, c->received.len - rest.len);
    if (c->received.len == 0 && c->received.capacity > MAX_KEPT_BYTES) buf_free(&c->received);
    return message ? VV_CONTAINER(message, Wire__Answer, base) : NULL;
}

static int exchange_locked(struct connection *c, vv_slice frames, Wire__Answer **out,
                           vv_error *err) {
    const int sent = c->fd < 0 ? -EBADF : wire_send(c->fd, frames, err);
    /* A daemon that no longer reads may have left word that it was unmounted. */
    Wire__Answer *const answer = sent == 0 || sent == -EPIPE ? receive_locked(c, err) : NULL;
    const bool is_unmounted = answer && answer->is_unmounted;
    if (sent == 0 && answer && !is_unmounted) {
        *out = answer;
        return 0;
    }
    wire_answer_free(answer);
    if (c->fd >= 0) close(c->fd);
    c->fd = -1;
    if (is_unmounted) c->was_unmounted = true;
    /* The daemon does nothing about a call that it has not received whole. */
    if (sent < 0 || is_unmounted)
        return vv_fail(err, -ENOTCONN, "%s, so the call was not made; open the store again",
                       c->was_unmounted ? "the store has been unmounted"
                                        : "the connection to the mount's daemon is lost");
    const char *cause = "the mount's daemon stopped before it had answered";
    if (err->code == -ENOMEM) cause = "there was no memory for the mount's reply";
    if (err->code == -EPROTO) cause = "the mount's reply could not be decoded";
    return vv_fail(err, -ECONNABORTED, "%s, so the call may or may not have taken effect", cause);
}

int connection_exchange(struct connection *c, vv_slice frames, Wire__Answer **answer,
                        vv_error *err) {
    Wire__Answer *received = NULL;
    pthread_mutex_lock(&c->mu);
    int status = exchange_locked(c, frames, &received, err);
    pthread_mutex_unlock(&c->mu);
    if (status < 0) return status;
    status = wire_answer_status(received, err);
    if (answer)
        *answer = received;
    else
        wire_answer_free(received);
    return status;
}

int connection_encode(const Wire__Call *call, struct buf *frames, vv_error *err) {
    const int status = wire_encode_within(&call->base, CALL_MAX_BYTES, frames, err);
    if (status != -EMSGSIZE) return status;
    return vv_fail(err, -E2BIG, "the arguments are over the limit of 33 MiB for a call to a mount");
}

int connection_call(struct connection *c, const struct varve_table *table, Wire__Call *call,
                    Wire__Answer **answer, vv_error *err) {
    struct buf frame = {0};
    int status = connection_number_table(c, table, &call->table, err);
    if (status == 0) status = connection_encode(call, &frame, err);
    if (status == 0) status = connection_exchange(c, buf_slice(&frame), answer, err);
    buf_free(&frame);
    return status;
}

int connection_number_table(const struct connection *c, const struct varve_table *table,
                            uint32_t *number, vv_error *err) {
    if (table && (backend_of(table) != c->backend || remote_table_of(table)->connection != c))
        return vv_fail(err, -EINVAL, "table '%s' belongs to another store",
                       varve_table_schema(table)->name);
    *number = table ? remote_table_of(table)->number : 0;
    return 0;
}

bool remote_is_session(struct varve *db) {
    return connection_of(db)->backend == &remote_backend;
}
