/* A process's sign of life in ZooKeeper, under an id that is never used again, and the locks that
 * go with it. Others take it for dead only once that has ended; by its own clock, it stops trusting
 * it well before. Any thread may call anything. */
#ifndef VARVE_CLUSTER_ZOOKEEPER_LEASE_H
#define VARVE_CLUSTER_ZOOKEEPER_LEASE_H

#include "base/env/object.h"
#include "cluster/metastore/cluster_handle.h"

enum lease_length {
    LEASE_OF_SERVER_MS = 4000,
    LEASE_OF_MOUNT_MS = 8000, /* Longer, as a mount that has lost it must be mounted again. */
    LEASE_OF_COMMAND_MS = 10000,
};

enum lease_lock {
    LOCK_MASTER,
    LOCK_WRITER,    /* Of the filesystem. */
    LOCK_FILES,     /* No file is removed or rewritten but by its holder. */
    LOCK_EXCLUSIVE, /* The holder wants the store to itself, and servers step aside. */
};

struct lease;

/* Starts a thread. Borrows the cluster handle. */
int lease_open(struct cluster_handle *cluster, enum lease_length length, struct lease **out,
               vv_error *err);
void lease_close(struct lease *l); /* Accepts NULL. */

uint64_t lease_id(const struct lease *l);

/* Returns once it holds. If it is in doubt, that may take its length; -ENOLCK if it does not. */
int lease_check(struct lease *l, vv_error *err);
bool lease_has_ended(const struct lease *l);

/* Gives the lease and the writer's lock up once `check` fails, so that a holder who can work no
 * more is in nobody's way. NULL stops the checking. */
void lease_end_with(struct lease *l, int (*check)(void *context, vv_error *err), void *context);

/* Replaces the list's content, in order. With `is_exact`, which costs ZooKeeper a write, all leases
 * that were open before the call, and still are, are in it. */
int lease_list(struct lease *l, bool is_exact, object_ids *out, vv_error *err);

/* -EBUSY says who has it, and for what `purpose`. */
int lease_lock(struct lease *l, enum lease_lock lock, const char *purpose, vv_error *err);

/* The same, but waits `wait_ms` for a live holder, and as long as it takes for a dead one. */
int lease_lock_waiting(struct lease *l, enum lease_lock lock, const char *purpose, uint32_t wait_ms,
                       vv_error *err);
int lease_unlock(struct lease *l, enum lease_lock lock, vv_error *err);

/* Returns whether another has it. With `is_exact`, a no is not as of a moment ago. */
int lease_is_locked(struct lease *l, enum lease_lock lock, bool is_exact, vv_error *err);

#endif
