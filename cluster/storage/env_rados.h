/* The storage interface on Ceph. Logs, sorted files and packs are RADOS objects; whatever is small
 * and replaced whole is on the metastore, and changes only while the env's writer is not fenced.
 * What all nodes share there, such as the catalog, also needs the catalog lock, and fails as
 * catalog_lock_begin says.
 *
 * An append survives the process only once it is synced. */
#ifndef VARVE_CLUSTER_STORAGE_ENV_RADOS_H
#define VARVE_CLUSTER_STORAGE_ENV_RADOS_H

#include "cluster/metastore/metastore.h"

/* Sorted files that a node no longer needs. Others may, so it is for the master to remove them.
 */
#define METASTORE_TRASH "trash/"

/* A number that changes as each erasure ends, for those whom the master cannot tell. */
#define METASTORE_ERASED "erased"

struct env_rados_options {
    /* Whose log it shows as the store's, or 0 for the store's own. A node that opens a segment
     * of another's fences that one's appends. */
    uint64_t log_owner;
    /* The writer has the store to itself: the env lists every file, and removes at once. Otherwise
     * it lists only the metastore's and the log's. */
    bool is_exclusive;
};

/* Borrows the writer. NULL if there is no memory. */
struct env *env_rados_new(struct writer_id *writer, struct env_rados_options options);

/* Removes all that is left of the env's log. */
int env_rados_remove_log(struct env *env, vv_error *err);

/* Stops the appends to every pack that a node has open. It must have been fenced, or be leaving.
 */
int env_rados_fence_packs(struct writer_id *writer, uint64_t node, vv_error *err);

/* For reading: the metastore's objects as they are now, but for what is replaced here, which nobody
 * else sees. With `lists_files` it also lists the others, as they were when that was first done.
 * Borrows the pool. */
int env_rados_snapshot(struct pool *pool, bool lists_files, struct env **out, vv_error *err);

#endif
