/* Stands between a process under test and the C library. In a simulation it gives the process the
 * world's clock, makes every timeout wait for that clock, and inflicts the faults of world.h.
 * Otherwise it passes each call on. */
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "rpc/tcp.h"
#include "tests/cluster/memory/world.h"
#include "tests/support/wrap.h"

enum {
    MAX_POLLED = 8
};

struct world *world;
static pid_t own_pid;

__attribute__((constructor)) static void map_world(void) {
    const char *const folder = getenv(WORLD_VARIABLE);
    const int dir = folder ? open(folder, O_PATH | O_CLOEXEC) : -1;
    const int fd = openat(dir, WORLD_FILE, O_RDWR | O_CLOEXEC);
    world = mmap(NULL, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (world == MAP_FAILED) {
        (void)fputs("this program runs only under tests/cluster/memory_engines\n", stderr);
        _exit(EXIT_FAILURE);
    }
    close(fd);
    close(dir);
    own_pid = getpid();
}

/* Only a program that is built with ThreadSanitizer has these. */
typedef void annotation(const char *file, int line);
__attribute__((weak, visibility("default"))) annotation AnnotateIgnoreSyncBegin,
    AnnotateIgnoreSyncEnd, AnnotateIgnoreWritesBegin, AnnotateIgnoreWritesEnd;

/* By default it sleeps a real second at exit, in which simulated minutes would pass. */
__attribute__((visibility("default"))) const char *
tsan_options(void) __asm__("__tsan_default_options");
__attribute__((no_sanitize("thread"))) const char *tsan_options(void) {
    return "atexit_sleep_ms=0";
}

void world_hide(void) {
    if (!AnnotateIgnoreSyncBegin) return;
    AnnotateIgnoreSyncBegin(__FILE__, __LINE__);
    AnnotateIgnoreWritesBegin(__FILE__, __LINE__); /* It covers reads too. */
}

void world_unhide(void) {
    if (!AnnotateIgnoreSyncBegin) return;
    AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    AnnotateIgnoreSyncEnd(__FILE__, __LINE__);
}

/* ---- The clock ---- */

/* Each reading moves it a little, so that readings order the events within a tick, and a thread
 * that spins for some microseconds comes to an end. */
static int64_t read_clock(void) {
    return atomic_fetch_add_explicit(&world->now_ns, VV_NS_PER_US, memory_order_relaxed);
}

WRAP(int, clock_gettime, clockid_t clock, struct timespec *out) {
    if (!world->is_simulated ||
        (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME))
        return REAL(clock_gettime)(clock, out);
    int64_t ns = read_clock();
    const struct process *const self = clock == CLOCK_MONOTONIC ? NULL : world_find(world, own_pid);
    if (self && self->stopped_at_ns) ns = self->stopped_at_ns;
    if (clock == CLOCK_REALTIME) ns += world->wall_at_zero_ns + (self ? self->wall_offset_ns : 0);
    *out = (struct timespec){ns / VV_NS_PER_S, ns % VV_NS_PER_S};
    return 0;
}

/* Wakes a thread once the clock has reached a deadline: by its condition, or else its eventfd. */
struct alarm {
    int64_t deadline_ns;
    pthread_cond_t *cond;
    int fd;
    struct alarm *next;
};

static struct alarms {
    pthread_mutex_t mu;
    struct alarm *first;
    bool has_thread;
} alarms = {.mu = PTHREAD_MUTEX_INITIALIZER};

/* An alarm rings again at each tick, in case its thread had not begun to wait. */
static void *ring_alarms(void *unused) {
    world_hide();
    for (;;) {
        const uint32_t ticks = world->ticks;
        const int64_t now_ns = read_clock();
        pthread_mutex_lock(&alarms.mu);
        for (const struct alarm *a = alarms.first; a; a = a->next)
            if (a->deadline_ns <= now_ns)
                (void)(a->cond ? pthread_cond_broadcast(a->cond) : eventfd_write(a->fd, 1));
        pthread_mutex_unlock(&alarms.mu);
        (void)syscall(SYS_futex, &world->ticks, FUTEX_WAIT, ticks, NULL);
    }
    return unused;
}

static void set_alarm(struct alarm *alarm) {
    world_hide();
    pthread_mutex_lock(&alarms.mu);
    if (!alarms.has_thread) {
        pthread_t thread;
        vv_error err;
        VV_ASSERT(thread_start(&thread, "alarms", ring_alarms, NULL, &err) == 0);
        pthread_detach(thread);
        alarms.has_thread = true;
    }
    alarm->next = alarms.first;
    alarms.first = alarm;
    pthread_mutex_unlock(&alarms.mu);
    world_unhide();
}

static void clear_alarm(const struct alarm *alarm) {
    world_hide();
    pthread_mutex_lock(&alarms.mu);
    struct alarm **at = &alarms.first;
    while (*at != alarm) at = &(*at)->next;
    *at = alarm->next;
    pthread_mutex_unlock(&alarms.mu);
    world_unhide();
}

WRAP(int, pthread_cond_clockwait, pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t clock,
     const struct timespec *deadline) {
    if (!world->is_simulated) return REAL(pthread_cond_clockwait)(cond, mutex, clock, deadline);
    struct alarm alarm = {deadline->tv_sec * VV_NS_PER_S + deadline->tv_nsec, .cond = cond};
    if (read_clock() >= alarm.deadline_ns) return ETIMEDOUT;
    set_alarm(&alarm);
    pthread_cond_wait(cond, mutex);
    clear_alarm(&alarm);
    return read_clock() >= alarm.deadline_ns ? ETIMEDOUT : 0;
}

WRAP(int, poll, struct pollfd *fds, nfds_t count, int timeout_ms) {
    if (!world->is_simulated || timeout_ms <= 0) return REAL(poll)(fds, count, timeout_ms);
    VV_ASSERT(count < MAX_POLLED);
    struct alarm alarm = {read_clock() + timeout_ms * VV_NS_PER_MS, .fd = eventfd(0, EFD_CLOEXEC)};
    VV_ASSERT(alarm.fd >= 0);
    struct pollfd all[MAX_POLLED] = {{.fd = alarm.fd, .events = POLLIN}};
    for (nfds_t i = 0; i < count; i++) all[i + 1] = fds[i];
    set_alarm(&alarm);
    const int ready = REAL(poll)(all, count + 1, -1);
    const int cause = errno;
    clear_alarm(&alarm);
    close(alarm.fd);
    for (nfds_t i = 0; i < count; i++) fds[i] = all[i + 1];
    errno = cause;
    return ready - (ready > 0 && all[0].revents);
}

static int sleep_ns(int64_t ns) {
    return wrap_poll(NULL, 0, (int)((ns + VV_NS_PER_MS - 1) / VV_NS_PER_MS));
}

WRAP(int, nanosleep, const struct timespec *length, struct timespec *left) {
    return world->is_simulated ? sleep_ns(length->tv_sec * VV_NS_PER_S + length->tv_nsec)
                               : REAL(nanosleep)(length, left);
}

WRAP(int, usleep, useconds_t us) {
    return world->is_simulated ? sleep_ns(us * VV_NS_PER_US) : REAL(usleep)(us);
}

WRAP(pid_t, fork, void) {
    const pid_t child = REAL(fork)();
    if (child == 0) {
        own_pid = getpid();
        alarms = (struct alarms){.mu = PTHREAD_MUTEX_INITIALIZER};
    }
    if (child > 0 && world->is_simulated) VV_ASSERT(world_add(world, child));
    return child;
}

/* ---- Faults ---- */

bool world_is_cut(enum network network) {
    const struct process *const self = world_find(world, own_pid);
    return self && self->cut & network;
}

bool world_pass_trap(enum network network, bool can_lose) {
    struct process *const self = world_find(world, own_pid);
    int left = self ? self->trap_countdown : 0;
    if (left == 0) return false;
    const struct trap trap = self->trap;
    if (!(trap.networks & network) || (trap.effect == TRAP_LOSE_REPLY && !can_lose) ||
        !atomic_compare_exchange_strong(&self->trap_countdown, &left, left - 1) || left > 1)
        return false;
    if (trap.effect == TRAP_KILL) (void)raise(SIGKILL);
    if (trap.effect == TRAP_FREEZE) (void)raise(SIGSTOP);
    if (trap.effect == TRAP_CUT) self->cut = trap.cuts;
    return trap.effect == TRAP_LOSE_REPLY;
}

static bool is_to_peer(int fd) {
    int domain = 0;
    return world->is_simulated &&
           getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain}) == 0 &&
           domain == AF_INET;
}

/* Stands in for the socket's own timeout, which runs in real time. Sets errno to EAGAIN. */
static bool await_peer(int fd, short event, int flags) {
    struct pollfd ready = {.fd = world_is_cut(TO_PEERS) ? -1 : fd, .events = event};
    const bool is_ready = wrap_poll(&ready, 1, flags & MSG_DONTWAIT ? 0 : TCP_WAIT_MS) > 0;
    errno = EAGAIN;
    return is_ready && !world_is_cut(TO_PEERS);
}

WRAP(ssize_t, recv, int fd, void *bytes, size_t len, int flags) {
    if (!is_to_peer(fd)) return REAL(recv)(fd, bytes, len, flags);
    if (!world_is_cut(TO_PEERS)) {
        const ssize_t got = REAL(recv)(fd, bytes, len, flags | MSG_DONTWAIT);
        if (got >= 0 || errno != EAGAIN) return got;
    }
    return await_peer(fd, POLLIN, flags) ? REAL(recv)(fd, bytes, len, flags | MSG_DONTWAIT) : -1;
}

WRAP(ssize_t, send, int fd, const void *bytes, size_t len, int flags) {
    if (!is_to_peer(fd)) return REAL(send)(fd, bytes, len, flags);
    if (world_pass_trap(TO_PEERS, true)) (void)shutdown(fd, SHUT_RDWR);
    if (!world_is_cut(TO_PEERS)) {
        const ssize_t sent = REAL(send)(fd, bytes, len, flags | MSG_DONTWAIT);
        if (sent >= 0 || errno != EAGAIN) return sent;
    }
    return await_peer(fd, POLLOUT, flags) ? REAL(send)(fd, bytes, len, flags | MSG_DONTWAIT) : -1;
}
