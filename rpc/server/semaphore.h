/* Lets a few threads in at a time, in the order in which they came. */
#ifndef VARVE_RPC_SERVER_SEMAPHORE_H
#define VARVE_RPC_SERVER_SEMAPHORE_H

#include <pthread.h>

#include "base/list.h"

struct gate {
    pthread_mutex_t mu; /* Guards the rest. */
    unsigned free_places;
    struct link waiting;
};

void gate_init(struct gate *gate, unsigned places);
void gate_destroy(struct gate *gate);

void gate_enter(struct gate *gate);
void gate_leave(struct gate *gate);
bool gate_has_queue(struct gate *gate);

#endif
