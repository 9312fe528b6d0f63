#include "base/thread_pool.h"

#include <sched.h>
#include <stdlib.h>

#include "base/macros.h"
#include "base/scheduler_hint.h"
#include "base/thread.h"

enum {
    MAX_THREADS = 7
};

struct thread_pool {
    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t has_work;
    pthread_cond_t has_prepared;
    const struct thread_pool_job *job; /* NULL while the thread pool is free. */
    size_t next;                       /* The first item that nobody has taken. */
    bool is_prepared[THREAD_POOL_MAX_ITEMS];
    bool is_stopping;
    size_t wanted;
    size_t started;
    pthread_t threads[MAX_THREADS];
};

struct thread_pool *thread_pool_new(enum thread_pool_work work) {
    struct thread_pool *const c = calloc(1, sizeof *c);
    if (!c) return NULL;
    pthread_mutex_init(&c->mu, NULL);
    pthread_cond_init(&c->has_work, NULL);
    pthread_cond_init(&c->has_prepared, NULL);
    cpu_set_t cpus;
    const int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    c->wanted = work == THREAD_POOL_WAITS ? MAX_THREADS : (size_t)VV_MIN(count - 1, MAX_THREADS);
    return c;
}

void thread_pool_free(struct thread_pool *c) {
    if (!c) return;
    pthread_mutex_lock(&c->mu);
    c->is_stopping = true;
    pthread_cond_broadcast(&c->has_work);
    pthread_mutex_unlock(&c->mu);
    for (size_t i = 0; i < c->started; i++) pthread_join(c->threads[i], NULL);
    pthread_cond_destroy(&c->has_prepared);
    pthread_cond_destroy(&c->has_work);
    pthread_mutex_destroy(&c->mu);
    free(c);
}

/* Returns false if there is none left to take. */
static bool prepare_next_locked(struct thread_pool *c) {
    const struct thread_pool_job *const job = c->job;
    if (!job || c->next == job->count) return false;
    const size_t item = c->next++;
    pthread_mutex_unlock(&c->mu);
    job->prepare(job->context, item);
    pthread_mutex_lock(&c->mu);
    c->is_prepared[item] = true;
    pthread_cond_signal(&c->has_prepared);
    return true;
}

static void *run(void *argument) {
    struct thread_pool *const c = argument;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    pthread_mutex_lock(&c->mu);
    while (!c->is_stopping)
        if (!prepare_next_locked(c)) pthread_cond_wait(&c->has_work, &c->mu);
    pthread_mutex_unlock(&c->mu);
    return NULL;
}

static bool hire(struct thread_pool *c, const struct thread_pool_job *job) {
    pthread_mutex_lock(&c->mu);
    const bool is_free = !c->job;
    vv_error fewer_will_do;
    while (c->started < c->wanted &&
           thread_start(&c->threads[c->started], "varve-crew", run, c, &fewer_will_do) == 0)
        c->started++;
    if (is_free) {
        c->job = job;
        c->next = 0;
        for (size_t i = 0; i < job->count; i++) c->is_prepared[i] = false;
        pthread_cond_broadcast(&c->has_work);
    }
    pthread_mutex_unlock(&c->mu);
    return is_free;
}

static void await(struct thread_pool *c, size_t item) {
    pthread_mutex_lock(&c->mu);
    while (!c->is_prepared[item])
        if (!prepare_next_locked(c)) pthread_cond_wait(&c->has_prepared, &c->mu);
    pthread_mutex_unlock(&c->mu);
}

static void dismiss(struct thread_pool *c) {
    pthread_mutex_lock(&c->mu);
    const size_t taken = c->next;
    c->next = c->job->count;
    for (size_t i = 0; i < taken; i++)
        while (!c->is_prepared[i]) pthread_cond_wait(&c->has_prepared, &c->mu);
    c->job = NULL;
    pthread_mutex_unlock(&c->mu);
}

int thread_pool_run(struct thread_pool *c, const struct thread_pool_job *job, vv_error *err) {
    VV_ASSERT(job->count <= THREAD_POOL_MAX_ITEMS);
    const bool has_help = c && job->count > 1 && hire(c, job);
    int status = 0;
    for (size_t i = 0; status == 0 && i < job->count; i++) {
        if (has_help)
            await(c, i);
        else
            job->prepare(job->context, i);
        status = job->finish(job->context, i, err);
    }
    if (has_help) dismiss(c);
    return status;
}
