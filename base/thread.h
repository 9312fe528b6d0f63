/* Threads, and waiting with a deadline. docs/internals/locking.md has the order of all locks. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a thread that takes no signals. `name` has at most 15 bytes. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                 vv_error *err);

/* The monotonic clock, for deadlines. Stored times come from the store's clock instead. */
int64_t thread_now_ns(void);

void thread_sleep_ms(uint32_t ms);

/* pthread_cond_wait that returns false once thread_now_ns has reached the deadline. */
bool thread_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ns);
