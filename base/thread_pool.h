/* A thread pool for jobs in two phases: any thread prepares each item, and the calling thread then
 * finishes them in order. */
#pragma once

#include "base/error.h"

enum {
    THREAD_POOL_MAX_ITEMS = 128
};

struct thread_pool_job {
    void *context;
    size_t count;
    void (*prepare)(void *context, size_t item); /* On any thread. */
    int (*finish)(void *context, size_t item, vv_error *err);
};

struct thread_pool;

enum thread_pool_work {
    THREAD_POOL_COMPUTES, /* One thread for each processor beyond the first, up to seven. */
    THREAD_POOL_WAITS,    /* Seven threads, however many processors there are. */
};

/* No thread starts before there is work. NULL if there is no memory. */
struct thread_pool *thread_pool_new(enum thread_pool_work work);
void thread_pool_free(struct thread_pool *pool); /* Accepts NULL. */

/* Stops at the first failure, when later items may have been prepared. The caller does all the work
 * itself if the thread pool is NULL or busy. */
int thread_pool_run(struct thread_pool *pool, const struct thread_pool_job *job, vv_error *err);
