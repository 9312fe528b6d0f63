/* A local store's side of garbage collection: the steps that gc.h asks for, and the thread that
 * runs it in the background and watches the disk. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/env/env.h"
#include "region/region_set.h"
#include "table/gc.h"

struct collector {
    struct gc gc;
    pthread_t thread;
    bool is_running;
    _Atomic bool is_stopping;

    pthread_mutex_t mu;
    pthread_cond_t changed;
    bool is_woken;
};

void collector_init(struct varve *db);
int collector_start(struct varve *db, vv_error *err);
void collector_wake(struct collector *c);    /* After a policy has changed. */
void collector_request(struct collector *c); /* It collects as soon as it has had its rest. */
void collector_destroy(struct collector *c); /* Stops it first. */

/* Frees at once what it cheaply can of a table that has just been destroyed, and requests a
 * collection for the rest. */
void collector_free_destroyed(struct varve *db, const struct varve_table *t);

bool collector_is_stopping(void *db);
bool collector_is_disk_low(struct env_space space);
