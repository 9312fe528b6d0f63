/* A connection to one store's objects in Ceph: a namespace of a pool. Ceph's own settings, cephx's
 * among them, come from its configuration and CEPH_ARGS. Every call to it
 * times out. Any thread may call anything. */
#ifndef VARVE_CLUSTER_RADOS_POOL_H
#define VARVE_CLUSTER_RADOS_POOL_H

#include "base/address.h"
#include "base/env/env.h"

struct pool;

int pool_open(const char *name, const char *store, const struct credentials *credentials,
              struct pool **out, vv_error *err);
void pool_close(struct pool *pool); /* Accepts NULL. */

/* From now on, keeps up to `bytes` of what is read in a file without a name in `dir`. Call it
 * before the pool is shared. */
int pool_cache_on_disk(struct pool *pool, const char *dir, uint64_t bytes, vv_error *err);

/* Wipes what has been read from memory and from the disk. */
void pool_drop_caches(struct pool *pool);

/* Of all of Ceph's disks, before replication, and some seconds old. Zeros if Ceph does not tell,
 * as without a manager daemon. */
struct env_space pool_space(struct pool *pool);

/* For the files of this folder. */
void *pool_io(const struct pool *pool); /* A rados_ioctx_t. */
struct read_ahead *pool_read_ahead(const struct pool *pool);
struct disk_cache *pool_disk_cache(const struct pool *pool); /* May be NULL. */

#endif
