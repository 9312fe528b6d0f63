/* The catalog lock: the right to change what all of a cluster shares, such as the catalog. One
 * thread in the cluster has it at a time. Whoever waits too long takes it away, which is safe,
 * since each holder has a new fencing token, and its changes require the metastore to still have
 * that. */
#pragma once

#include "cluster/metastore/metastore.h"

/* For the calling thread. Read what is to be changed only afterwards. */
int catalog_lock_take(struct writer_id *writer, vv_error *err);

/* -EAGAIN if it has been taken away. Either way the thread no longer has it. */
int catalog_lock_release(struct writer_id *writer, vv_error *err);

/* The token under which the calling thread has it, or 0. */
uint64_t fencing_token(void);

/* metastore_begin for a change that needs the catalog lock. Its commit is -EPERM if the calling
 * thread has not taken that, and -EAGAIN if it has been taken away. */
struct metastore_change catalog_lock_begin(struct writer_id *writer);

/* Once the first has returned, nothing more is changed under that token. The second does the same
 * for the current holder, but first gives it 5 s to finish. */
int catalog_lock_revoke(struct writer_id *writer, uint64_t token, vv_error *err);
int catalog_lock_await(struct writer_id *writer, vv_error *err);

/* Frees it if that node has it, so that nobody waits for a node that is known to be dead. */
int catalog_lock_revoke_from(struct writer_id *writer, uint64_t node, vv_error *err);
