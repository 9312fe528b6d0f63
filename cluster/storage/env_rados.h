/* The storage interface on Ceph. Logs, sorted files and packs are objects. Whatever is small and
 * replaced whole is a value in the metastore, and changes only while the env's writer is not
 * fenced. What all nodes share there, such as the catalog, also needs the catalog lock, and fails
 * as catalog_lock_begin says. An append survives the process only once it is synced. */
#pragma once

#include "cluster/metastore/metastore.h"

/* Sorted files that a node no longer needs. Since a split, another node may still need them, so it
 * is the master that removes them. */
#define METASTORE_TRASH "trash/"

/* A number that changes as each erasure ends. Clients poll it, as the master cannot call them. */
#define METASTORE_ERASED "erased"

/* Whether a file of that name is a value in the metastore, and not an object. */
bool env_rados_is_in_metastore(const char *name);

struct env_rados_options {
    /* The node whose log the env shows, or 0 for the log that is written under exclusive access.
     * Opening a segment of another node's log fences that node's appends to it. */
    uint64_t log_owner;
    /* With exclusive access, the env lists every file and removes at once. Otherwise it lists only
     * what is in the metastore or the log, and moves sorted files to the trash. */
    bool is_exclusive;
};

/* Borrows the writer. NULL if there is no memory. */
struct env *env_rados_new(struct writer_id *writer, struct env_rados_options options);

/* Removes all that is left of the env's log. */
int env_rados_remove_log(struct env *env, vv_error *err);

/* A read-only env with a copy of the metastore's files as they are now. Replacing one changes only
 * the copy. With `lists_files` it lists the objects too, as of the first listing. Borrows the pool.
 */
int env_rados_snapshot(struct pool *pool, bool lists_files, struct env **out, vv_error *err);
