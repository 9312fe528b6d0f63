/* What the files of this folder share. docs/internals/locking.md has the lock order. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "fs/tables/table_files.h"
#include "fs/tables/table_path.h"
#include "fs/views/access.h"
#include "fs/views/held_times.h"

struct tables {
    struct varve *db;
    struct access_rules access;
    struct held_times *held_times;
    int64_t created; /* The store. */

    struct paths paths;
    struct cache *long_keys;
    struct cache *windows; /* Parts of large values; see cell_value.c. */
    sem_t scans; /* Each can hold a block of the largest value, so only a few run at once. */

    _Atomic uint64_t buffer_bytes;
    /* One large put or move at a time, since each copies its value several times. */
    pthread_mutex_t bulk_mu;

    pthread_mutex_t mu; /* Guards these two, and the fields of a path that say so. */
    struct link files;
    struct link listings;
};

/* For tables_close: closes the listings that are still open. */
void listings_abandon(struct tables *t);
