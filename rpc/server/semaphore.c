#include "rpc/server/semaphore.h"

#include "base/macros.h"

struct waiter {
    struct link link; /* In no list once it has been given a place. */
    pthread_cond_t admitted;
};

void gate_init(struct gate *gate, unsigned places) {
    pthread_mutex_init(&gate->mu, NULL);
    gate->free_places = places;
    list_init(&gate->waiting);
}

void gate_destroy(struct gate *gate) {
    pthread_mutex_destroy(&gate->mu);
}

void gate_enter(struct gate *gate) {
    pthread_mutex_lock(&gate->mu);
    if (gate->free_places > 0) {
        gate->free_places--;
    } else {
        struct waiter waiter;
        pthread_cond_init(&waiter.admitted, NULL);
        list_append(&gate->waiting, &waiter.link);
        while (!list_empty(&waiter.link)) pthread_cond_wait(&waiter.admitted, &gate->mu);
        pthread_cond_destroy(&waiter.admitted);
    }
    pthread_mutex_unlock(&gate->mu);
}

void gate_leave(struct gate *gate) {
    pthread_mutex_lock(&gate->mu);
    if (list_empty(&gate->waiting)) {
        gate->free_places++;
    } else {
        struct waiter *const first = VV_CONTAINER(gate->waiting.next, struct waiter, link);
        list_remove(&first->link);
        pthread_cond_signal(&first->admitted);
    }
    pthread_mutex_unlock(&gate->mu);
}

bool gate_has_queue(struct gate *gate) {
    pthread_mutex_lock(&gate->mu);
    const bool has_queue = !list_empty(&gate->waiting);
    pthread_mutex_unlock(&gate->mu);
    return has_queue;
}
