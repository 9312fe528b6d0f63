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
    struct thread_pool *const pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    pthread_mutex_init(&pool->mu, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->has_prepared, NULL);
    cpu_set_t cpus;
    const int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    pool->wanted = work == THREAD_POOL_WAITS ? MAX_THREADS : (size_t)VV_MIN(count - 1, MAX_THREADS);
    return pool;
}

void thread_pool_free(struct thread_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->mu);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->mu);
    for (size_t i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
    pthread_cond_destroy(&pool->has_prepared);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->mu);
    free(pool);
}

/* Returns false if there is none left to take. */
static bool prepare_next_locked(struct thread_pool *pool) {
    const struct thread_pool_job *const job = pool->job;
    if (!job || pool->next == job->count) return false;
    const size_t item = pool->next++;
    pthread_mutex_unlock(&pool->mu);
    job->prepare(job->context, item);
    pthread_mutex_lock(&pool->mu);
    pool->is_prepared[item] = true;
    pthread_cond_signal(&pool->has_prepared);
    return true;
}

static void *run(void *argument) {
    struct thread_pool *const pool = argument;
    scheduler_hint_set(SCHEDULER_HINT_BATCH);
    pthread_mutex_lock(&pool->mu);
    while (!pool->is_stopping)
        if (!prepare_next_locked(pool)) pthread_cond_wait(&pool->has_work, &pool->mu);
    pthread_mutex_unlock(&pool->mu);
    return NULL;
}

static bool start_job(struct thread_pool *pool, const struct thread_pool_job *job) {
    pthread_mutex_lock(&pool->mu);
    const bool is_free = !pool->job;
    vv_error fewer_will_do;
    while (pool->started < pool->wanted && thread_start(&pool->threads[pool->started], "varve-pool",
                                                        run, pool, &fewer_will_do) == 0)
        pool->started++;
    if (is_free) {
        pool->job = job;
        pool->next = 0;
        for (size_t i = 0; i < job->count; i++) pool->is_prepared[i] = false;
        pthread_cond_broadcast(&pool->has_work);
    }
    pthread_mutex_unlock(&pool->mu);
    return is_free;
}

static void await(struct thread_pool *pool, size_t item) {
    pthread_mutex_lock(&pool->mu);
    while (!pool->is_prepared[item])
        if (!prepare_next_locked(pool)) pthread_cond_wait(&pool->has_prepared, &pool->mu);
    pthread_mutex_unlock(&pool->mu);
}

static void end_job(struct thread_pool *pool) {
    pthread_mutex_lock(&pool->mu);
    const size_t taken = pool->next;
    pool->next = pool->job->count;
    for (size_t i = 0; i < taken; i++)
        while (!pool->is_prepared[i]) pthread_cond_wait(&pool->has_prepared, &pool->mu);
    pool->job = NULL;
    pthread_mutex_unlock(&pool->mu);
}

int thread_pool_run(struct thread_pool *pool, const struct thread_pool_job *job, vv_error *err) {
    VV_ASSERT(job->count <= THREAD_POOL_MAX_ITEMS);
    const bool has_help = pool && job->count > 1 && start_job(pool, job);
    int status = 0;
    for (size_t i = 0; status == 0 && i < job->count; i++) {
        if (has_help)
            await(pool, i);
        else
            job->prepare(job->context, i);
        status = job->finish(job->context, i, err);
    }
    if (has_help) end_job(pool);
    return status;
}
