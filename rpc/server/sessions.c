#include "rpc/server/sessions.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/thread.h"
#include "rpc/server/semaphore.h"

enum {
    MS_PER_S = 1000,
    SMALL_BYTES =
        32 << 10, /* A session needs no permit to hold a call or an answer of this size. */
};

/* A permit may cost three times the largest cell, and one for writing a whole batch. */
static const unsigned permits[LOAD_COUNT] = {
    [LOAD_READ] = 2, [LOAD_SCAN] = 3, [LOAD_WRITE] = 1, [LOAD_MAINTENANCE] = 1};

struct slot {
    struct sessions *all;
    pthread_t thread;
    bool needs_join;
    bool is_taken;
    bool is_read_only;
    const struct authority *authority;
    int fd;
};

struct sessions {
    struct served_store store;
    struct semaphore semaphores[LOAD_COUNT];
    atomic_bool is_ending;
    pthread_mutex_t mu; /* Guards the slots. */
    struct slot slots[SESSIONS_MAX];
};

/* Only its thread touches it. */
struct session {
    struct sessions *all;
    int fd;
    struct call_client caller;
    struct semaphore *semaphore; /* Whose permit it holds, if any. */
    struct buf received;
    struct buf answer;
};

static void take_permit(struct session *s, enum load load) {
    if (s->semaphore || load == LOAD_NONE) return;
    s->semaphore = &s->all->semaphores[load];
    semaphore_acquire(s->semaphore);
}

static void return_permit(struct session *s) {
    if (s->semaphore) semaphore_release(s->semaphore);
    s->semaphore = NULL;
}

/* Waits for a client that is in the middle of a call or an answer. Returns false to give it up. */
static bool await_client(struct session *s, short event, unsigned *stalled_s) {
    if (poll(&(struct pollfd){s->fd, event, 0}, 1, MS_PER_S) != 0) return true;
    if (s->all->is_ending) return false;
    if (!s->semaphore || ++*stalled_s < SESSIONS_STALL_S || !semaphore_has_queue(s->semaphore))
        return true;
    vv_log(VV_LOG_WARNING, "cut off a program that had stopped in mid-call, and held up others");
    return false;
}

/* Without a permit it holds up nobody, so it just blocks: sessions_end shuts its socket down. */
static bool receive(struct session *s, size_t len) {
    const int flags = s->semaphore ? MSG_DONTWAIT : 0;
    vv_error ignored;
    unsigned stalled_s = 0;
    int status = 0;
    do {
        status = wire_receive_ahead(s->fd, len, flags, &s->received, &ignored);
    } while (status == -EAGAIN && await_client(s, POLLIN, &stalled_s));
    return status == 0;
}

static bool send_answer(struct session *s) {
    vv_slice rest = buf_slice(&s->answer);
    for (unsigned stalled_s = 0; rest.len > 0;) {
        const ssize_t sent = send(s->fd, rest.ptr, rest.len, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent > 0) rest = slice_from(rest, (size_t)sent);
        if (sent < 0 && (errno != EAGAIN || !await_client(s, POLLOUT, &stalled_s))) return false;
    }
    return true;
}

static void trim(struct buf *b) {
    if (b->capacity > SMALL_BYTES) buf_free(b);
}

/* A call's first bytes tell which permit it needs, and the rest waits in the socket until the
 * session has that. Returns 1 with a call, or 0 if the client has gone or was cut off. */
static int receive_call(struct session *s, Wire__Call **out, vv_error *err) {
    if (!receive(s, WIRE_HEADER_SIZE)) return 0;
    const int body_size = wire_body_size_within(s->received.ptr, CALL_MAX_BYTES, err);
    if (body_size < 0) return body_size;
    const size_t size = WIRE_HEADER_SIZE + (size_t)body_size;
    const size_t start = VV_MIN(size, SMALL_BYTES);
    if (!receive(s, start)) return 0;
    const enum load load =
        caller_load_of(slice_from(slice_of(s->received.ptr, start), WIRE_HEADER_SIZE));
    take_permit(s, load == LOAD_NONE && size > start ? LOAD_WRITE : load);
    if (!receive(s, size)) return 0;
    const int status =
        caller_decode(slice_from(slice_of(s->received.ptr, size), WIRE_HEADER_SIZE), out, err);
    wire_consume(&s->received, size);
    if (s->received.len == 0) trim(&s->received);
    return status < 0 ? status : 1;
}

static void say_unmounted(struct session *s) {
    vv_error ignored; /* Closing the store reports it. */
    if (varve_sync(s->all->store.db, &ignored) < 0) return;
    buf_clear(&s->answer);
    wire_extend_frame(&WIRE_NEW(answer, .status = -ESHUTDOWN, .is_unmounted = true)->base,
                      &s->answer);
    if (!s->answer.failed) (void)send_answer(s);
}

/* Returns whether the session goes on. */
static bool serve_call(struct session *s) {
    Wire__Call *call = NULL;
    vv_error err;
    int status = receive_call(s, &call, &err);
    if (status == 0) {
        if (s->all->is_ending) say_unmounted(s);
        return false;
    }
    if (status > 0) status = caller_answer(&s->caller, call, &s->answer, &err);
    wire__call__free_unpacked(call, NULL);
    if (status < 0) {
        vv_log(VV_LOG_WARNING, "ended a session: %s", err.msg);
        return false;
    }
    if (s->caller.batch) return true; /* It keeps its permit until the commit. */
    if (s->answer.capacity <= SMALL_BYTES) return_permit(s);
    const bool is_sent = send_answer(s);
    trim(&s->answer);
    return_permit(s);
    return is_sent;
}

static void *serve(void *argument) {
    struct slot *const slot = argument;
    struct sessions *const all = slot->all;
    struct session s = {all, slot->fd,
                        .caller = {.store = &all->store,
                                   .is_read_only = slot->is_read_only,
                                   .authority = slot->authority}};
    vv_error ignored;
    if (wire_encode_end(NULL, &s.answer, &ignored) == 0 && send_answer(&s))
        while (serve_call(&s)) continue;
    call_client_free(&s.caller);
    buf_free(&s.received);
    buf_free(&s.answer);
    return_permit(&s);
    pthread_mutex_lock(&all->mu);
    close(slot->fd);
    slot->is_taken = false;
    pthread_mutex_unlock(&all->mu);
    return NULL;
}

int sessions_new(struct served_store store, struct sessions **out, vv_error *err) {
    struct sessions *const all = calloc(1, sizeof *all);
    if (!all) return vv_fail_memory(err);
    all->store = store;
    for (size_t i = 0; i < LOAD_COUNT; i++) semaphore_init(&all->semaphores[i], permits[i]);
    pthread_mutex_init(&all->mu, NULL);
    *out = all;
    return 0;
}

static int admit_locked(struct sessions *all, int fd, bool is_read_only,
                        const struct authority *authority, vv_error *err) {
    struct slot *slot = all->slots;
    while (slot < all->slots + SESSIONS_MAX && slot->is_taken) slot++;
    if (slot == all->slots + SESSIONS_MAX)
        return vv_fail(err, -EBUSY, "its mount has %d handles open on it, and takes no more",
                       SESSIONS_MAX);
    if (slot->needs_join) pthread_join(slot->thread, NULL);
    *slot = (struct slot){all, .is_read_only = is_read_only, .authority = authority,
                          .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)};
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

int sessions_admit(struct sessions *all, int fd, const Wire__OpenSession *request,
                   const struct authority *authority, vv_error *err) {
    if (check_request(all->store.db, request, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&all->mu);
    const int status = admit_locked(all, fd, request->read_only, authority, err);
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
