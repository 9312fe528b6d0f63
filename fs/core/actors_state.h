/* What the actors*.c files share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "fs/core/actors.h"
#include "fs/core/processes.h"

/* An actor's row is stored again if it is used this long after it last was. Its commit time thus
 * tells retention whether any change that is still kept can have been made by it. */
#define ACTOR_REFRESH_NS VV_NS_PER_HOUR

enum {
    ACTORS_CACHED = 1 << 10,
    ACTORS_PROBES = 8,
    RUNS_NOTED = 1 << 10,
    INDEX_CELLS_CACHED = 1 << 10,
};

struct actors {
    struct varve *db;
    struct processes *processes;
    atomic_bool is_closing;
    atomic_bool is_pruning;
    _Atomic uint32_t first_run;                   /* Since the filesystem was opened, or 0. */
    _Atomic uint32_t without_history[RUNS_NOTED]; /* Runs that have changed such an inode. */

    pthread_mutex_t mu; /* Guards the rest, and is held while the table is written. */
    struct actor_rows rows;
    bool is_loaded; /* The table exists, and the counters have been read from it. */
    int64_t retry_ns;
    int64_t clock_reading; /* Of the store's clock, in this second of the system's. */
    time_t clock_read_s;
    int64_t next_pruning_ns;
    pthread_t pruner;
    bool has_pruner;
    struct actor_counters counters;
    struct known_actor {
        uint64_t fingerprint; /* 0 in a free slot. */
        uint32_t number;
        uint32_t run; /* 0 if retention has removed the run that its process is in. */
        bool is_nested;
        uint32_t exited;
        int64_t stored; /* On the store's clock. */
    } known[ACTORS_CACHED];
    struct indexed_group {
        uint32_t run;
        uint64_t group;
    } indexed[INDEX_CELLS_CACHED];
};

struct actors *actors_new(struct varve *db); /* NULL if there is no memory. */
void actors_free(struct actors *a);          /* Accepts NULL. */

/* Has actors_prune run on a thread of its own, if that is due. */
void actors_prune_if_due_locked(struct fs *fs);

/* Finds the table, without making it. */
int actors_get_rows(struct actors *a, struct actor_rows *out, vv_error *err);

/* For writing to the table, also on a full disk. */
int actors_new_batch(struct actors *a, struct varve_batch **out, vv_error *err);
int actors_commit_batch(struct varve_batch *batch, int64_t *time, vv_error *err); /* Frees it. */
