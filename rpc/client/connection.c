#include "rpc/client/connection.h"

#include <unistd.h>

#include "rpc/framing.h"
#include "table/batch.h"

enum {
    MAX_ERRNO = 4095
};

static int fail_malformed(vv_error *err) {
    return vv_fail(err, -EPROTO, "the daemon sent a malformed reply");
}

int reply_end(struct reply *reply, int status, vv_error *err) {
    buf_free(&reply->bytes);
    return status >= 0 && reply->given.in.bad ? fail_malformed(err) : status;
}

size_t call_begin(struct buf *calls, struct call call) {
    const size_t begun = calls->len;
    buf_put_u32(calls, 0);
    code_call(WRITER(calls), &call);
    return begun;
}

void call_end(struct buf *calls, size_t begun) {
    if (!calls->failed)
        store_u32(calls->ptr + begun, (uint32_t)(calls->len - begun - CALL_HEAD_BYTES));
}

static int receive_locked(struct connection *c, struct reply_head *head, struct buf *body,
                          vv_error *err) {
    buf_clear(body);
    if (wire_receive_bytes(c->fd, REPLY_HEAD_BYTES, body, err) < 0) return vv_error_code(err);
    *head = reply_head_load(body->ptr);
    buf_clear(body);
    return head->size > 0 ? wire_receive_bytes(c->fd, head->size, body, err) : 0;
}

static int exchange_locked(struct connection *c, vv_slice calls, struct reply_head *head,
                           struct buf *body, vv_error *err) {
    const int sent = c->fd < 0 ? -EBADF : wire_send(c->fd, calls, err);
    const bool has_reply = (sent == 0 || sent == -EPIPE) && receive_locked(c, head, body, err) == 0;
    const bool is_farewell = has_reply && head->status == REPLY_FAREWELL && head->size == 0;
    if (sent == 0 && has_reply && !is_farewell) return 0;
    if (c->fd >= 0) close(c->fd);
    c->fd = -1;
    if (is_farewell) c->was_unmounted = true;
    /* The daemon does nothing about a call that it has not had whole. */
    if (sent < 0 || is_farewell)
        return vv_fail(err, -ENOTCONN, "%s, so the call was not made; open the store again",
                       c->was_unmounted ? "the store has been unmounted"
                                        : "the connection to the mount's daemon is lost");
    return vv_fail(err, -ECONNABORTED, "%s, so the call may or may not have taken effect",
                   err->code == -ENOMEM ? "there was no memory for the mount's reply"
                                        : "the mount's daemon stopped before it had answered");
}

int connection_exchange(struct connection *c, const struct buf *calls, struct reply *reply,
                        vv_error *err) {
    struct reply_head head = {0};
    reply->given = (struct coder){0};
    if (buf_check(calls, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&c->mu);
    const int status = exchange_locked(c, buf_slice(calls), &head, &reply->bytes, err);
    pthread_mutex_unlock(&c->mu);
    if (status < 0) return status;
    const uint64_t message_len = head.status < 0 ? (uint64_t)head.number : 0;
    if (head.status < -MAX_ERRNO || message_len > VV_MIN(head.size, sizeof err->msg))
        return fail_malformed(err);
    const size_t given = head.size - message_len;
    reply->given.in = cursor_over(slice_of(reply->bytes.ptr, given));
    reply->number = head.status < 0 ? 0 : head.number;
    if (head.status >= 0) return head.status;
    return vv_fail(err, head.status, "%.*s", (int)message_len, reply->bytes.ptr + given);
}

static int encode(struct buf *out, struct call call, const struct buf *added, vv_error *err) {
    const size_t size =
        call.column.row.len + call.column.qualifier.len + call.value.len + added->len;
    if (batch_check_value(call.value.len, err) < 0 || buf_check(added, err) < 0)
        return vv_error_code(err);
    if (size <= CALL_MAX_BYTES) {
        const size_t begun = call_begin(out, call);
        buf_put(out, buf_slice(added));
        call_end(out, begun);
        if (out->len <= CALL_MAX_BYTES) return 0;
    }
    return vv_fail(err, -E2BIG, "the arguments are over the limit of 33 MiB for a call to a mount");
}

int connection_call(struct connection *c, struct call call, struct buf *added, struct reply *reply,
                    vv_error *err) {
    struct buf bytes = {0};
    reply->given = (struct coder){0};
    int status = encode(&bytes, call, added ? added : &(struct buf){0}, err);
    if (added) buf_free(added);
    if (status == 0) status = connection_exchange(c, &bytes, reply, err);
    buf_free(&bytes);
    return status;
}

int connection_ask(struct connection *c, struct call call, int64_t *number, vv_error *err) {
    struct reply reply = {0};
    const int status = connection_call(c, call, NULL, &reply, err);
    if (status >= 0 && number) *number = reply.number;
    return reply_end(&reply, status, err);
}

int remote_table_ask(const struct varve_table *table, struct call call, int64_t *number,
                     vv_error *err) {
    call.table = remote_table_of(table)->number;
    return connection_ask(remote_table_of(table)->connection, call, number, err);
}

int connection_number_table(const struct connection *c, const struct varve_table *table,
                            uint32_t *number, vv_error *err) {
    if (table && (backend_of(table) != c->backend || remote_table_of(table)->connection != c))
        return vv_fail(err, -EINVAL, "table '%s' belongs to another store",
                       varve_table_schema(table)->name);
    *number = table ? remote_table_of(table)->number : 0;
    return 0;
}
