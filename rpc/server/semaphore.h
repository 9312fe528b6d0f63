/* A counting semaphore. Unlike POSIX's, it gives out permits in order of arrival. */
#pragma once

#include <pthread.h>

#include "base/list.h"

struct semaphore {
    pthread_mutex_t mu; /* Guards the rest. */
    unsigned free_permits;
    struct link waiting;
};

void semaphore_init(struct semaphore *semaphore, unsigned permits);
void semaphore_destroy(struct semaphore *semaphore);

void semaphore_acquire(struct semaphore *semaphore);
void semaphore_release(struct semaphore *semaphore);
bool semaphore_has_queue(struct semaphore *semaphore);
