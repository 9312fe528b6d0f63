#include "cluster/regionserver/listener.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "cluster/regionserver/hybrid_timestamp.h"

#define HANDSHAKE_NS (5 * VV_NS_PER_S)
#define CALL_NS VV_NS_PER_MINUTE /* For a call or an answer, from its first byte to its last. */

enum {
    MAX_HANDSHAKING = 64, /* So that peers without the key cannot take all the slots. */
    CROWDED_MS = 20,
};

struct connection {
    struct listener *listener;
    pthread_t thread;
    bool needs_join; /* Only the acceptor's thread touches it. */
    int fd;          /* -1 while the slot is free. */
};

struct listener {
    struct tls *tls;
    int fd;
    struct endpoint endpoint;
    call_handler *handle;
    void *context;
    pthread_t acceptor;
    bool is_started;
    _Atomic bool is_closing;
    _Atomic uint32_t handshaking;
    pthread_mutex_t mu; /* Guards the connections' descriptors. */
    struct connection connections[LISTENER_MAX_CONNECTIONS];
};

static bool is_before(void *deadline_ns) {
    return thread_now_ns() < *(const int64_t *)deadline_ns;
}

struct patience patience_until(int64_t *deadline_ns) {
    return (struct patience){is_before, deadline_ns};
}

int listener_answer(struct channel *channel, struct clock *clock, Wire__Answer answer, int status,
                    const vv_error *failure, vv_error *err) {
    if (status == -ENOLCK) return vv_fail_as(err, failure);
    Wire__HybridTimestamp timestamp = hybrid_timestamp_now(clock);
    answer.timestamp = &timestamp;
    answer.status = status;
    answer.message = status < 0 ? wire_string(failure->msg) : NULL;
    int64_t deadline_ns = thread_now_ns() + CALL_NS;
    return channel_send(channel, &answer.base, patience_until(&deadline_ns), err);
}

static int serve_call(struct listener *l, struct channel *channel, vv_error *err) {
    (void)channel_await(channel, -1);
    int64_t deadline_ns = thread_now_ns() + CALL_NS;
    Wire__Call *call = NULL;
    if (l->is_closing) return -ESHUTDOWN;
    if (channel_receive_call(channel, patience_until(&deadline_ns), &call, err) < 0)
        return vv_error_code(err);
    const int status = l->handle(l->context, channel, call, err);
    wire__call__free_unpacked(call, NULL);
    return status;
}

static void *serve(void *argument) {
    struct connection *const c = argument;
    struct listener *const l = c->listener;
    struct channel *channel = NULL;
    int64_t deadline_ns = thread_now_ns() + HANDSHAKE_NS;
    vv_error err;
    int status =
        channel_open(l->tls, c->fd, CHANNEL_SERVER, patience_until(&deadline_ns), &channel, &err);
    l->handshaking--;
    while (status == 0) status = serve_call(l, channel, &err);
    if (status == -EPROTONOSUPPORT || status == -EMSGSIZE)
        vv_log(VV_LOG_WARNING, "ended a connection: %s", err.msg);
    channel_close(channel);
    pthread_mutex_lock(&l->mu);
    close(c->fd);
    c->fd = -1;
    pthread_mutex_unlock(&l->mu);
    return NULL;
}

static struct connection *find_free_slot(struct listener *l) {
    struct connection *slot = NULL;
    pthread_mutex_lock(&l->mu);
    for (size_t i = 0; !slot && i < LISTENER_MAX_CONNECTIONS; i++)
        if (l->connections[i].fd < 0) slot = &l->connections[i];
    pthread_mutex_unlock(&l->mu);
    return l->handshaking < MAX_HANDSHAKING ? slot : NULL;
}

static int admit(struct listener *l, struct connection *c, vv_error *err) {
    const int fd = tcp_accept(l->fd, err);
    if (fd < 0) return fd;
    if (c->needs_join) pthread_join(c->thread, NULL);
    c->fd = fd;
    l->handshaking++;
    c->needs_join = thread_start(&c->thread, "varve-call", serve, c, err) == 0;
    if (c->needs_join) return 0;
    l->handshaking--;
    c->fd = -1;
    close(fd);
    return vv_error_code(err);
}

static void *accept_connections(void *argument) {
    struct listener *const l = argument;
    for (int last = 0; poll(&(struct pollfd){l->fd, POLLIN, 0}, 1, -1) < 0 || !l->is_closing;) {
        struct connection *const slot = find_free_slot(l);
        vv_error err;
        const int status = slot ? admit(l, slot, &err)
                                : vv_fail(&err, -EMFILE, "connections wait, as there are so many");
        if (status == -EAGAIN || l->is_closing) continue;
        if (status < 0 && status != last) vv_log(VV_LOG_WARNING, "%s", err.msg);
        if (status < 0) thread_sleep_ms(CROWDED_MS);
        last = status;
    }
    return NULL;
}

int listener_open(struct tls *tls, const char *where, struct listener **out, vv_error *err) {
    struct listener *const l = calloc(1, sizeof *l);
    if (!l) return vv_fail_memory(err);
    l->fd = tcp_listen(where, &l->endpoint, err);
    if (l->fd < 0) {
        free(l);
        return vv_error_code(err);
    }
    l->tls = tls;
    pthread_mutex_init(&l->mu, NULL);
    for (size_t i = 0; i < LISTENER_MAX_CONNECTIONS; i++)
        l->connections[i] = (struct connection){.listener = l, .fd = -1};
    *out = l;
    return 0;
}

const struct endpoint *listener_endpoint(const struct listener *l) {
    return &l->endpoint;
}

int listener_start(struct listener *l, call_handler *handle, void *context, vv_error *err) {
    l->handle = handle;
    l->context = context;
    l->is_started = thread_start(&l->acceptor, "varve-accept", accept_connections, l, err) == 0;
    return l->is_started ? 0 : vv_error_code(err);
}

void listener_close(struct listener *l) {
    if (!l) return;
    l->is_closing = true;
    shutdown(l->fd, SHUT_RDWR); /* Wakes the acceptor. */
    if (l->is_started) pthread_join(l->acceptor, NULL);
    close(l->fd);
    pthread_mutex_lock(&l->mu);
    for (size_t i = 0; i < LISTENER_MAX_CONNECTIONS; i++)
        if (l->connections[i].fd >= 0) shutdown(l->connections[i].fd, SHUT_RD);
    pthread_mutex_unlock(&l->mu);
    for (size_t i = 0; i < LISTENER_MAX_CONNECTIONS; i++)
        if (l->connections[i].needs_join) pthread_join(l->connections[i].thread, NULL);
    pthread_mutex_destroy(&l->mu);
    free(l);
}
