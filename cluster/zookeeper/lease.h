/* A lease: an ephemeral znode that shows a process to be alive, under an id that is never used
 * again. Others take the process for dead only once the znode has gone. The process itself stops
 * trusting its lease well before that, by its own clock. Locks end with their holder's lease. Any
 * thread may call anything. */
#pragma once

#include "cluster/zookeeper/session.h"

#define LEASES_ZNODE "members"

enum lease_length {
    LEASE_OF_SERVER_MS = 4000,
    LEASE_OF_MOUNT_MS = 8000, /* Longer, as losing it takes a new mount. */
    LEASE_OF_COMMAND_MS = 10000,
};

enum lease_lock {
    LOCK_MASTER,
    LOCK_WRITER,    /* Its holder is the one mount that writes the filesystem. */
    LOCK_FILES,     /* No file is removed or rewritten but by its holder. */
    LOCK_EXCLUSIVE, /* The holder wants exclusive access, and the daemons leave. */
};

struct lease;

/* Starts a thread that renews it. */
int lease_open(const struct address *address, const struct cluster_key *key,
               enum lease_length length, struct lease **out, vv_error *err);
void lease_close(struct lease *l); /* Accepts NULL. */

uint64_t lease_id(const struct lease *l);

/* Returns 0 if the lease holds. If a renewal is overdue, waits for one for up to the length of the
 * lease, and then gives -ENOLCK. */
int lease_check(struct lease *l, vv_error *err);
bool lease_has_ended(const struct lease *l);

/* Gives the lease and the writer's lock up once `check` fails, so that a holder who can work no
 * more is in nobody's way. NULL stops the checking. */
void lease_end_with(struct lease *l, int (*check)(void *context, vv_error *err), void *context);

/* Replaces the list's content with the ids of all leases, in order. A recent one may be missing,
 * unless `is_exact`, which costs ZooKeeper a write. */
int lease_list(struct lease *l, bool is_exact, object_ids *out, vv_error *err);

/* -EBUSY says who has it, and for what `purpose`. */
int lease_lock(struct lease *l, enum lease_lock lock, const char *purpose, vv_error *err);

/* The same, but waits `wait_ms` for a live holder, and as long as it takes for a dead one. */
int lease_lock_waiting(struct lease *l, enum lease_lock lock, const char *purpose, uint32_t wait_ms,
                       vv_error *err);
int lease_unlock(struct lease *l, enum lease_lock lock, vv_error *err);

/* Returns whether another has it. A no may be out of date, unless `is_exact`. */
int lease_is_locked(struct lease *l, enum lease_lock lock, bool is_exact, vv_error *err);
