/* The threads that flush, compact and sync, and the back-pressure on commits when they lag. While
 * nothing is written they all sleep, without a timer. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "region/region_set.h"

enum worker {
    WORKER_FLUSHER,
    WORKER_COMPACTOR,
    WORKER_SYNCER,
    WORKER_COUNT,
};

struct workers {
    pthread_t threads[WORKER_COUNT];
    size_t started;
    _Atomic bool is_stopping;
    _Atomic bool is_wanted[WORKER_COUNT]; /* Set under `mu`; read without, to spare the lock. */
    _Atomic int64_t busy_until_ns;        /* See is_light. */

    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_flush_failing;
    uint64_t compactions; /* Counts the compactor's rounds, for the flusher to wait on. */
};

void workers_init(struct workers *w);
void workers_destroy(struct workers *w);
int workers_start(struct region_set *set, vv_error *err);
void workers_stop(struct workers *w); /* Abandons a compaction. Harmless if none runs. */

/* Before a commit: waits until the memstores have room, and fails if flushing does. */
int workers_make_room(struct region_set *set, vv_error *err);

/* After a record is logged: has it synced soon, and the memstores flushed if they are full. */
void workers_notice(struct region_set *set);

/* Call it last in a commit of about so many bytes, with no lock of the set held. Waits for the
 * log's sync if that has fallen behind. A failure stops the set. */
int workers_limit_unsynced(struct region_set *set, uint64_t bytes, vv_error *err);

void workers_announce_room(struct workers *w);
void workers_wake_compactor(struct workers *w);
