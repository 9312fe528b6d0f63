#include "rpc/server/semaphore.h"

#include "base/macros.h"

struct waiter {
    struct link link; /* In no list once it has been given a permit. */
    pthread_cond_t admitted;
};

void semaphore_init(struct semaphore *semaphore, unsigned permits) {
    pthread_mutex_init(&semaphore->mu, NULL);
    semaphore->free_permits = permits;
    list_init(&semaphore->waiting);
}

void semaphore_destroy(struct semaphore *semaphore) {
    pthread_mutex_destroy(&semaphore->mu);
}

void semaphore_acquire(struct semaphore *semaphore) {
    pthread_mutex_lock(&semaphore->mu);
    if (semaphore->free_permits > 0) {
        semaphore->free_permits--;
    } else {
        struct waiter waiter;
        pthread_cond_init(&waiter.admitted, NULL);
        list_append(&semaphore->waiting, &waiter.link);
        while (!list_empty(&waiter.link)) pthread_cond_wait(&waiter.admitted, &semaphore->mu);
        pthread_cond_destroy(&waiter.admitted);
    }
    pthread_mutex_unlock(&semaphore->mu);
}

void semaphore_release(struct semaphore *semaphore) {
    pthread_mutex_lock(&semaphore->mu);
    if (list_empty(&semaphore->waiting)) {
        semaphore->free_permits++;
    } else {
        struct waiter *const first = VV_CONTAINER(semaphore->waiting.next, struct waiter, link);
        list_remove(&first->link);
        pthread_cond_signal(&first->admitted);
    }
    pthread_mutex_unlock(&semaphore->mu);
}

bool semaphore_has_queue(struct semaphore *semaphore) {
    pthread_mutex_lock(&semaphore->mu);
    const bool has_queue = !list_empty(&semaphore->waiting);
    pthread_mutex_unlock(&semaphore->mu);
    return has_queue;
}
