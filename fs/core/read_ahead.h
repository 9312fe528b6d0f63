/* While a file is read in order, a thread fetches, checks and unpacks what comes next. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/core/chunks.h"

struct read_stream {
    const struct varve_table *table;
    uint64_t id;
    uint64_t end; /* Of its last read. */
};

struct read_ahead {
    /* Tells the thread to drop its work: there is newer, or it is time to stop. */
    _Atomic bool is_outdated;

    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t changed;
    pthread_t thread;
    bool is_running; /* From the first time that it is needed. */
    bool is_stopping;
    struct read_stream streams[8]; /* By id. */
    struct varve *db;
    struct varve_table *table; /* The file's. It outlasts a branch's rows. */
    struct fs_ref file;
    struct span wanted;
};

void read_ahead_init(struct read_ahead *r);
void read_ahead_destroy(struct read_ahead *r);

/* Before each read. */
void read_ahead_note(struct read_ahead *r, const struct rows *rows, struct fs_ref file,
                     struct span read);
