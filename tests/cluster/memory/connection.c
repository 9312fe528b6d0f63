#include "tests/cluster/memory/connection.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/thread.h"

enum {
    PINGS_A_TIMEOUT = 3, /* As ZooKeeper's client sends. */
    CUT_POLL_MS = 50,
};

struct connection {
    int fd;
    enum network network;
    uint32_t timeout_ms;
    pthread_t reader;
    _Atomic bool is_closing;
    _Atomic bool has_expired;
    pthread_mutex_t send_mu;

    pthread_mutex_t mu; /* Guards the rest. */
    uint32_t last_id;
    struct request *waiting;
};

static void send_all(const struct connection *c, vv_slice bytes) {
    for (ssize_t sent = 0; bytes.len > 0; bytes = slice_from(bytes, (size_t)sent))
        if ((sent = TEMP_FAILURE_RETRY(send(c->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL))) < 0)
            return; /* The reader finds out why. */
}

static void send_message(struct connection *c, struct message_header header, vv_slice body) {
    struct buf whole = {0};
    buf_put(&whole, slice_of(&header, sizeof header));
    buf_put(&whole, body);
    pthread_mutex_lock(&c->send_mu);
    send_all(c, buf_slice(&whole));
    pthread_mutex_unlock(&c->send_mu);
    buf_free(&whole);
}

static bool receive_all(const struct connection *c, void *out, size_t len) {
    for (ssize_t got = 0; len > 0; len -= (size_t)got, out = (char *)out + got)
        if ((got = TEMP_FAILURE_RETRY(read(c->fd, out, len))) <= 0) return false;
    return true;
}

static struct request *take_waiting_locked(struct connection *c, uint32_t id) {
    struct request **at = &c->waiting;
    while (*at && (*at)->header.id != id) at = &(*at)->next;
    struct request *const r = *at;
    if (r) *at = r->next;
    return r;
}

static bool receive_reply(struct connection *c) {
    struct message_header header;
    struct buf body = {0};
    if (!receive_all(c, &header, sizeof header) ||
        !receive_all(c, buf_extend(&body, header.len), header.len)) {
        buf_free(&body);
        return false;
    }
    if (header.code == -ENOLCK) c->has_expired = true;
    pthread_mutex_lock(&c->mu);
    struct request *const r = take_waiting_locked(c, header.id);
    if (r) {
        r->body = body;
        r->status = header.code;
        r->is_answered = true;
        pthread_cond_signal(&r->answered);
    }
    pthread_mutex_unlock(&c->mu);
    if (!r) buf_free(&body);
    return true;
}

static void *read_replies(void *connection) {
    struct connection *const c = connection;
    world_hide();
    do {
        while (c->network == TO_ZOOKEEPER && poll(&(struct pollfd){c->fd, POLLIN, 0}, 1,
                                                  (int)c->timeout_ms / PINGS_A_TIMEOUT) == 0)
            send_message(c, (struct message_header){.code = REQUEST_PING}, SLICE_EMPTY);
    } while (receive_reply(c));
    /* The test is over, and without the engines this process's clock may never move again. */
    if (!c->is_closing) _exit(EXIT_FAILURE);
    world_unhide();
    return NULL;
}

struct connection *connection_open(enum network network, uint32_t timeout_ms) {
    struct connection *const c = malloc(sizeof *c);
    VV_ASSERT(c);
    *c = (struct connection){socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), network,
                             .timeout_ms = timeout_ms};
    pthread_mutex_init(&c->send_mu, NULL);
    pthread_mutex_init(&c->mu, NULL);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s/" WORLD_SOCKET,
                   getenv(WORLD_VARIABLE));
    vv_error err;
    VV_ASSERT(c->fd >= 0 && connect(c->fd, (struct sockaddr *)&address, sizeof address) == 0);
    VV_ASSERT(thread_start(&c->reader, "replies", read_replies, c, &err) == 0);
    return c;
}

void connection_close(struct connection *c) {
    c->is_closing = true;
    (void)shutdown(c->fd, SHUT_RDWR);
    pthread_join(c->reader, NULL);
    close(c->fd);
    pthread_mutex_destroy(&c->mu);
    pthread_mutex_destroy(&c->send_mu);
    free(c);
}

bool connection_has_expired(const struct connection *c) {
    return c->has_expired;
}

struct request request_named(const char *prefix, const char *name) {
    struct request r = {0};
    buf_put_varint(&r.body, strlen(prefix) + strlen(name));
    buf_put(&r.body, slice_of_string(prefix));
    buf_put(&r.body, slice_of_string(name));
    return r;
}

/* Traps count only changes. Most requests are reads by processes that poll. */
static bool is_change(enum request_kind kind) {
    return kind == REQUEST_TRANSACTION || kind == REQUEST_CREATE || kind == REQUEST_SET ||
           kind == REQUEST_RELEASE;
}

void request_send(struct connection *c, struct request *r, enum request_kind kind) {
    if (is_change(kind)) (void)world_pass_trap(c->network, false);
    world_hide();
    struct buf body = r->body;
    r->body = (struct buf){0};
    r->connection = c;
    r->deadline_ns = thread_now_ns() + c->timeout_ms * VV_NS_PER_MS;
    pthread_cond_init(&r->answered, NULL);
    pthread_mutex_lock(&c->mu);
    r->header = (struct message_header){(uint32_t)body.len, ++c->last_id, (int32_t)kind};
    r->next = c->waiting;
    c->waiting = r;
    pthread_mutex_unlock(&c->mu);
    send_message(c, r->header, buf_slice(&body));
    buf_free(&body);
    world_unhide();
}

bool request_is_answered(struct request *r) {
    world_hide();
    pthread_mutex_lock(&r->connection->mu);
    const bool is_answered = r->is_answered;
    pthread_mutex_unlock(&r->connection->mu);
    world_unhide();
    return is_answered;
}

int request_wait(struct request *r) {
    struct connection *const c = r->connection;
    world_hide();
    pthread_mutex_lock(&c->mu);
    while (!r->is_answered && thread_wait_until(&r->answered, &c->mu, r->deadline_ns)) continue;
    const bool is_late = take_waiting_locked(c, r->header.id) != NULL;
    pthread_mutex_unlock(&c->mu);
    pthread_cond_destroy(&r->answered);
    world_unhide();
    if (is_late ||
        (is_change((enum request_kind)r->header.code) && world_pass_trap(c->network, true)))
        return -ETIMEDOUT;
    /* The request has taken effect, but a cut that has begun since then holds up its reply. */
    for (; world_is_cut(c->network); thread_sleep_ms(CUT_POLL_MS))
        if (thread_now_ns() >= r->deadline_ns) return -ETIMEDOUT;
    return r->status;
}

int request_call(struct connection *c, struct request *r, enum request_kind kind) {
    request_send(c, r, kind);
    return request_wait(r);
}
