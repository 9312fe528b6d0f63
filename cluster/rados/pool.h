/* A process's connection to one store's objects, with the caches of what it has read from them.
 * Any thread may use it. */
#pragma once

#include <pthread.h>

#include "cluster/rados/disk_cache.h"
#include "cluster/rados/read_ahead.h"

struct pool {
    struct object_store *objects;
    struct read_ahead *read_ahead;
    struct disk_cache *disk_cache; /* NULL unless its owner sets it, before sharing the pool. */

    pthread_mutex_t mu; /* Guards the rest, which is for pool_space. */
    struct env_space space;
    int64_t space_due_ns;
};

/* The store's objects are a namespace of Ceph's pool `name`. */
int pool_open(const char *name, const char *store, const struct credentials *credentials,
              struct pool **out, vv_error *err);
void pool_close(struct pool *pool); /* Accepts NULL. */

/* Wipes what has been read from memory and from the disk. */
void pool_drop_caches(struct pool *pool);

/* The space of all of Ceph's disks, as of a few seconds ago. Zeros if Ceph does not tell, as when
 * it has no manager daemon. */
struct env_space pool_space(struct pool *pool);
