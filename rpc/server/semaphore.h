/* Lets a few threads in at a time, in the order in which they came. */
#ifndef VARVE_RPC_SERVER_SEMAPHORE_H
#define VARVE_RPC_SERVER_SEMAPHORE_H

#include <pthread.h>

#include "base/list.h"

struct semaphore {
    pthread_mutex_t mu; /* Guards the rest. */
    unsigned free_places;
    struct link waiting;
};

void semaphore_init(struct semaphore *semaphore, unsigned places);
void semaphore_destroy(struct semaphore *semaphore);

void semaphore_enter(struct semaphore *semaphore);
void semaphore_leave(struct semaphore *semaphore);
bool semaphore_has_queue(struct semaphore *semaphore);

#endif
