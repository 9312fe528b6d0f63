#include "fuse/kernel/loop.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/log.h"
#include "base/macros.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"

#define POLL_NS (100 * VV_NS_PER_US)
#define MAX_BACKOFF 63U
#define WATCH_NS (2 * VV_NS_PER_MS)

struct worker {
    struct loop *loop;
    pthread_t thread;
    void *buffer;
};

struct loop {
    struct loop_source source;
    int end_fd; /* Readable once is_ending is set. */
    pthread_t watchdog;
    bool has_watchdog;

    /* Only the leader uses these two. */
    unsigned polls_to_skip;
    unsigned backoff;

    pthread_mutex_t mu;
    pthread_cond_t needs_leader; /* For followers. */
    pthread_cond_t activity;     /* For the watchdog. */
    struct worker *leader;       /* NULL while nobody leads. */
    bool leader_is_serving;
    uint64_t requests;
    bool watchdog_is_asleep;
    size_t followers;
    bool is_ending;
    int failure;
    size_t worker_count;
    struct worker workers[LOOP_MAX_THREADS];
};

static _Thread_local struct worker *this_worker;

static void end_locked(struct loop *l, int failure) {
    if (l->is_ending) return;
    l->is_ending = true;
    l->failure = failure;
    pthread_cond_broadcast(&l->needs_leader);
    pthread_cond_signal(&l->activity);
    (void)eventfd_write(l->end_fd, 1);
}

/* Returns false if `other_fd` is readable. */
static bool wait_for(int fd, int other_fd) {
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = other_fd, .events = POLLIN}};
    (void)TEMP_FAILURE_RETRY(poll(fds, VV_COUNT(fds), -1));
    return fds[1].revents == 0;
}

/* These three return as the source's receive does. */
static int receive(const struct loop *l, void *buffer) {
    const int rc = l->source.receive(l->source.context, buffer);
    return rc == -EINTR ? -EAGAIN : rc;
}

/* Polling in vain means that the caller has other work, or is waiting for this very processor. The
 * more often that happens, the more requests go by without polling. */
static int poll_briefly(struct loop *l, void *buffer) {
    if (l->polls_to_skip > 0) {
        l->polls_to_skip--;
        return -EAGAIN;
    }
    for (const int64_t end = thread_now_ns() + POLL_NS; thread_now_ns() < end;) {
        const int rc = receive(l, buffer);
        if (rc == -EAGAIN) continue;
        l->backoff /= 2;
        return rc;
    }
    l->polls_to_skip = l->backoff;
    l->backoff = VV_MIN(2 * l->backoff + 1, MAX_BACKOFF);
    return -EAGAIN;
}

static int await_request(struct loop *l, void *buffer) {
    int rc = receive(l, buffer);
    if (rc == -EAGAIN) rc = poll_briefly(l, buffer);
    while (rc == -EAGAIN) rc = wait_for(l->source.fd, l->end_fd) ? receive(l, buffer) : 0;
    return rc;
}

static void serve_one_locked(struct loop *l, struct worker *self) {
    l->leader = self;
    l->leader_is_serving = false;
    pthread_mutex_unlock(&l->mu);
    const int rc = await_request(l, self->buffer);
    pthread_mutex_lock(&l->mu);
    if (rc <= 0) {
        end_locked(l, rc);
        return;
    }
    l->leader_is_serving = true;
    l->requests++;
    if (l->watchdog_is_asleep) pthread_cond_signal(&l->activity);
    l->watchdog_is_asleep = false;
    pthread_mutex_unlock(&l->mu);
    l->source.serve(l->source.context, self->buffer);
    pthread_mutex_lock(&l->mu);
}

static void *work(void *argument) {
    struct worker *const self = this_worker = argument;
    struct loop *const l = self->loop;
    scheduler_hint_set(SCHEDULER_HINT_LATENCY);
    pthread_mutex_lock(&l->mu);
    while (!l->is_ending) {
        if (!l->leader || l->leader == self) {
            serve_one_locked(l, self);
        } else {
            l->followers++;
            pthread_cond_wait(&l->needs_leader, &l->mu);
            l->followers--;
        }
    }
    pthread_mutex_unlock(&l->mu);
    return NULL;
}

static int add_worker_locked(struct loop *l, vv_error *err) {
    struct worker *const worker = &l->workers[l->worker_count];
    *worker = (struct worker){.loop = l, .buffer = calloc(1, l->source.buffer_bytes)};
    if (!worker->buffer) return vv_fail_memory(err);
    if (thread_start(&worker->thread, "varve-serve", work, worker, err) < 0) {
        free(worker->buffer);
        return vv_error_code(err);
    }
    l->worker_count++;
    return 0;
}

/* Makes way for a new leader. With no thread to spare, that is the first to finish its request. */
static void step_down_locked(struct loop *l) {
    l->leader = NULL;
    l->leader_is_serving = false;
    vv_error err;
    if (l->followers > 0)
        pthread_cond_signal(&l->needs_leader);
    else if (!l->is_ending && l->worker_count < LOOP_MAX_THREADS && add_worker_locked(l, &err) < 0)
        vv_log(VV_LOG_WARNING, "%s", err.msg);
}

void loop_hand_over(void) {
    struct loop *const l = this_worker->loop;
    pthread_mutex_lock(&l->mu);
    if (l->leader == this_worker) step_down_locked(l);
    pthread_mutex_unlock(&l->mu);
}

/* The watchdog replaces a leader that has spent a whole tick on one request. It ticks only while
 * requests come, so neither an idle mount nor each request pays for it. */
static void *watch(void *argument) {
    struct loop *const l = argument;
    scheduler_hint_set(SCHEDULER_HINT_LATENCY);
    pthread_mutex_lock(&l->mu);
    while (!l->is_ending) {
        const uint64_t seen = l->requests;
        if (thread_wait_until(&l->activity, &l->mu, thread_now_ns() + WATCH_NS) ||
            l->requests != seen)
            continue;
        if (l->leader_is_serving) step_down_locked(l);
        l->watchdog_is_asleep = true;
        while (l->watchdog_is_asleep && !l->is_ending) pthread_cond_wait(&l->activity, &l->mu);
    }
    pthread_mutex_unlock(&l->mu);
    return NULL;
}

int loop_start(const struct loop_source *source, struct loop **out, vv_error *err) {
    struct loop *const l = calloc(1, sizeof *l);
    if (!l) return vv_fail_memory(err);
    l->source = *source;
    pthread_mutex_init(&l->mu, NULL);
    pthread_cond_init(&l->needs_leader, NULL);
    pthread_cond_init(&l->activity, NULL);
    l->end_fd = eventfd(0, EFD_CLOEXEC);

    int rc = l->end_fd < 0 ? vv_fail_errno(err, "make an eventfd")
                           : thread_start(&l->watchdog, "varve-watch", watch, l, err);
    l->has_watchdog = rc == 0;
    pthread_mutex_lock(&l->mu);
    if (rc == 0) rc = add_worker_locked(l, err);
    pthread_mutex_unlock(&l->mu);
    if (rc < 0) {
        (void)loop_stop(l, err);
        return rc;
    }
    *out = l;
    return 0;
}

int loop_end_fd(const struct loop *l) {
    return l->end_fd;
}

int loop_stop(struct loop *l, vv_error *err) {
    pthread_mutex_lock(&l->mu);
    end_locked(l, 0);
    pthread_mutex_unlock(&l->mu);
    if (l->has_watchdog) pthread_join(l->watchdog, NULL);
    for (size_t i = 0; i < l->worker_count; i++) {
        pthread_join(l->workers[i].thread, NULL);
        l->source.release(l->workers[i].buffer);
        free(l->workers[i].buffer);
    }
    const int failure = l->failure;
    if (l->end_fd >= 0) close(l->end_fd);
    pthread_cond_destroy(&l->activity);
    pthread_cond_destroy(&l->needs_leader);
    pthread_mutex_destroy(&l->mu);
    free(l);
    errno = -failure;
    return failure ? vv_fail_errno(err, "receive a request") : 0;
}
