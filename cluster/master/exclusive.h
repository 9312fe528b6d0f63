/* A cluster's store, had alone, as an env like a local one: to make it, repair it or copy into it.
 * Servers and masters step aside meanwhile, and clients wait for them. */
#ifndef VARVE_CLUSTER_MASTER_EXCLUSIVE_H
#define VARVE_CLUSTER_MASTER_EXCLUSIVE_H

#include "base/address.h"
#include "base/cipher.h"
#include "base/env/env.h"

enum alone_use {
    ALONE_TO_MAKE,
    ALONE_TO_CHANGE,
    ALONE_TO_REPAIR,
    ALONE_TO_REPAIR_LOG, /* Once that has not been enough for a server to be recovered. */
    ALONE_TO_LOOK,       /* Only a snapshot, for a store that does not open. Nobody steps aside. */
};

struct alone_options {
    enum alone_use use;
    const char *purpose;
    uint32_t wait_ms;                      /* For a mount that writes. -EBUSY names it. */
    const struct credentials *credentials; /* May be NULL. */
    vv_slice secret;
    const struct cipher_key *key; /* In place of that. May be NULL. */
};

struct alone;

/* Registers a store with ZooKeeper and its pool, and makes the cluster key if that is missing. With
 * `reattaches`, the pool has the store already and ZooKeeper has lost it. */
int alone_register(const char *address, const struct credentials *credentials, const char *pool,
                   bool reattaches, vv_error *err);

/* Recovers every member first, so that all commits are in sorted files. */
int alone_open(const char *address, const struct alone_options *options, struct alone **out,
               vv_error *err);

struct env *alone_env(const struct alone *a);

/* Only for a repair: damage has kept a member from being recovered. Open it again afterwards. */
bool alone_is_unrecovered(const struct alone *a);

/* Drops the times that the cluster has apart from the store's files, and shuts out every client
 * that has the store open. */
int alone_note_rewind(struct alone *a, vv_error *err);

void alone_close(struct alone *a); /* Accepts NULL. */

#endif
