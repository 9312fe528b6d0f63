#include "rpc/server/sessions.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "rpc/server/semaphore.h"

enum {
    SMALL_BYTES = 32 << 10 /* A session may hold a call and a reply of this size without a place. */
};

/* A place may cost three times the largest cell, and a writer's a whole batch. */
static const unsigned places[LOAD_COUNT] = {
    [LOAD_READ] = 2, [LOAD_SCAN] = 3, [LOAD_WRITE] = 1, [LOAD_MAINTENANCE] = 1};

struct slot {
    struct sessions *all;
    pthread_t thread;
    bool needs_join;
    bool is_taken;
    bool is_read_only;
    int fd;
};

struct sessions {
    struct offer offer;
    struct semaphore semaphores[LOAD_COUNT];
    atomic_bool is_ending;
    pthread_mutex_t mu; /* Guards the slots. */
    struct slot slots[SESSIONS_MAX];
};

/* All of it is its thread's own. */
struct session {
    struct sessions *all;
    int fd; /* Each send and receive times out after a second. */
    struct caller caller;
    struct semaphore *semaphore; /* Where it has a place, if it has one. */
    struct buf call;
    struct buf reply;
};

static void take_place(struct session *s, enum load load) {
    if (s->semaphore || load == LOAD_NONE) return;
    s->semaphore = &s->all->semaphores[load];
    semaphore_enter(s->semaphore);
}

static void leave_place(struct session *s) {
    if (s->semaphore) semaphore_leave(s->semaphore);
    s->semaphore = NULL;
}

/* After a send or receive that moved nothing: whether to try again. */
static bool should_try_again(struct session *s, short awaited, unsigned *idle_s) {
    if (errno == EINTR) return true;
    if (errno != EAGAIN || s->all->is_ending) return false;
    /* An idle session needs no timer: its end shuts the socket down. */
    if (!s->semaphore && awaited == POLLIN) (void)poll(&(struct pollfd){s->fd, POLLIN, 0}, 1, -1);
    if (!s->semaphore || ++*idle_s < SESSIONS_PATIENCE_S || !semaphore_has_queue(s->semaphore))
        return true;
    vv_log(VV_LOG_WARNING, "cut off a program that had stopped in mid-call, and held up others");
    return false;
}

static bool receive(struct session *s, uint8_t *bytes, size_t len) {
    for (unsigned idle_s = 0; len > 0;) {
        const ssize_t got = recv(s->fd, bytes, len, 0);
        if (got == 0 || (got < 0 && !should_try_again(s, POLLIN, &idle_s))) return false;
        if (got < 0) continue;
        bytes += got;
        len -= (size_t)got;
    }
    return true;
}

static bool send_reply(struct session *s) {
    vv_slice rest = buf_slice(&s->reply);
    for (unsigned idle_s = 0; rest.len > 0;) {
        const ssize_t sent = send(s->fd, rest.ptr, rest.len, MSG_NOSIGNAL);
        if (sent < 0 && !should_try_again(s, POLLOUT, &idle_s)) return false;
        if (sent > 0) rest = slice_from(rest, (size_t)sent);
    }
    return true;
}

/* Its first bytes tell which place it needs, and the rest waits in the socket until it has that. */
static bool receive_call(struct session *s) {
    uint8_t head[CALL_HEAD_BYTES];
    if (!receive(s, head, sizeof head)) return false;
    const size_t size = load_u32(head);
    const size_t start = VV_MIN(size, SMALL_BYTES);
    buf_clear(&s->call);
    if (size == 0 || size > CALL_MAX_BYTES || !buf_extend(&s->call, start) ||
        !receive(s, s->call.ptr, start))
        return false;
    const enum load load = caller_load_of(buf_slice(&s->call));
    take_place(s, load == LOAD_NONE && size > start ? LOAD_WRITE : load);
    return size == start ||
           (buf_extend(&s->call, size - start) && receive(s, s->call.ptr + start, size - start));
}

static void say_farewell(struct session *s) {
    vv_error ignored; /* Closing the store will tell of it. */
    buf_clear(&s->reply);
    if (varve_sync(s->all->offer.db, &ignored) < 0 || !buf_extend(&s->reply, REPLY_HEAD_BYTES))
        return;
    reply_head_store(s->reply.ptr, &(struct reply_head){.status = REPLY_FAREWELL});
    (void)send_reply(s);
}

static void trim(struct buf *b) {
    if (b->capacity > SMALL_BYTES) buf_free(b);
}

/* Returns whether the session goes on. */
static bool serve_call(struct session *s) {
    vv_error err;
    if (!receive_call(s)) {
        if (s->all->is_ending) say_farewell(s);
        return false;
    }
    if (caller_answer(&s->caller, buf_slice(&s->call), &s->reply, &err) < 0) {
        vv_log(VV_LOG_WARNING, "ended a session: %s", err.msg);
        return false;
    }
    trim(&s->call);
    if (s->caller.batch) return true; /* It keeps its place until the commit. */
    if (s->reply.capacity <= SMALL_BYTES) leave_place(s);
    const bool is_sent = send_reply(s);
    trim(&s->reply);
    leave_place(s);
    return is_sent;
}

static void *serve(void *argument) {
    struct slot *const slot = argument;
    struct sessions *const all = slot->all;
    struct session s = {all, slot->fd,
                        .caller = {.offer = &all->offer, .is_read_only = slot->is_read_only}};
    vv_error ignored;
    if (wire_encode_end(NULL, &s.reply, &ignored) == 0 && send_reply(&s))
        while (serve_call(&s)) continue;
    caller_free(&s.caller);
    buf_free(&s.call);
    buf_free(&s.reply);
    leave_place(&s);
    pthread_mutex_lock(&all->mu);
    close(slot->fd);
    slot->is_taken = false;
    pthread_mutex_unlock(&all->mu);
    return NULL;
}

int sessions_new(struct offer offer, struct sessions **out, vv_error *err) {
    struct sessions *const all = calloc(1, sizeof *all);
    if (!all) return vv_fail_memory(err);
    all->offer = offer;
    for (size_t i = 0; i < LOAD_COUNT; i++) semaphore_init(&all->semaphores[i], places[i]);
    pthread_mutex_init(&all->mu, NULL);
    *out = all;
    return 0;
}

static int admit_locked(struct sessions *all, int fd, bool is_read_only, vv_error *err) {
    struct slot *slot = all->slots;
    while (slot < all->slots + SESSIONS_MAX && slot->is_taken) slot++;
    if (slot == all->slots + SESSIONS_MAX)
        return vv_fail(err, -EBUSY, "its mount has %d handles open on it, and takes no more",
                       SESSIONS_MAX);
    if (slot->needs_join) pthread_join(slot->thread, NULL);
    *slot = (struct slot){all, .is_read_only = is_read_only, .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    if (slot->fd < 0) return vv_fail_errno(err, "keep the connection");
    if (thread_start(&slot->thread, "session", serve, slot, err) < 0) {
        close(slot->fd);
        return vv_error_code(err);
    }
    slot->is_taken = slot->needs_join = true;
    return 0;
}

static int check_request(struct varve *db, const Wire__OpenSession *request, vv_error *err) {
    if (request->version != SESSION_VERSION)
        return vv_fail(err, -EPROTONOSUPPORT,
                       "the library speaks version %u of the protocol, and the mount %d; run the "
                       "same version of varve on both sides",
                       request->version, SESSION_VERSION);
    if (!request->expects_encryption) return 0;
    struct varve_status status;
    if (varve_status(db, &status, err) < 0) return vv_error_code(err);
    return status.is_encrypted ? 0 : vv_fail(err, -EKEYREJECTED, "the store is not encrypted");
}

int sessions_admit(struct sessions *all, int fd, const Wire__OpenSession *request, vv_error *err) {
    if (check_request(all->offer.db, request, err) < 0) return vv_error_code(err);
    const struct timeval second = {.tv_sec = 1};
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &second, sizeof second) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &second, sizeof second) < 0)
        return vv_fail_errno(err, "set the connection's timeouts");
    pthread_mutex_lock(&all->mu);
    const int status = admit_locked(all, fd, request->read_only, err);
    pthread_mutex_unlock(&all->mu);
    return status;
}

void sessions_end(struct sessions *all) {
    if (!all) return;
    all->is_ending = true;
    /* What has arrived can still be read, and a client that sends more learns that it was not. */
    pthread_mutex_lock(&all->mu);
    for (size_t i = 0; i < SESSIONS_MAX; i++)
        if (all->slots[i].is_taken) shutdown(all->slots[i].fd, SHUT_RD);
    pthread_mutex_unlock(&all->mu);
    for (size_t i = 0; i < SESSIONS_MAX; i++)
        if (all->slots[i].needs_join) pthread_join(all->slots[i].thread, NULL);
    for (size_t i = 0; i < LOAD_COUNT; i++) semaphore_destroy(&all->semaphores[i]);
    pthread_mutex_destroy(&all->mu);
    free(all);
}
