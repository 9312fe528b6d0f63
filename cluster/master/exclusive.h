/* Exclusive access to a cluster's store, through the same storage interface as a local directory:
 * to make it, repair it or copy into it. Servers and masters leave meanwhile, and clients wait for
 * them. */
#pragma once

#include "base/address.h"
#include "base/cipher.h"
#include "base/env/env.h"

enum exclusive_use {
    EXCLUSIVE_TO_CREATE,
    EXCLUSIVE_TO_CHANGE,
    EXCLUSIVE_TO_REPAIR,
    EXCLUSIVE_TO_REPAIR_LOG, /* Also shows a server's log, if that is what is damaged. */
    EXCLUSIVE_TO_READ,       /* A read-only copy, for a store that does not open. Nobody leaves. */
};

struct exclusive_options {
    enum exclusive_use use;
    const char *purpose;
    uint32_t wait_ms;                      /* For a writing mount to end. -EBUSY names it. */
    const struct credentials *credentials; /* May be NULL. */
    vv_slice secret;
    const struct cipher_key *key; /* In place of the secret. May be NULL. */
};

struct exclusive;

/* Registers a store with ZooKeeper and its pool, and makes the cluster key if that is missing. With
 * `reattaches`, the pool has the store already and ZooKeeper has lost it. */
int exclusive_register(const char *address, const struct credentials *credentials, const char *pool,
                       bool reattaches, vv_error *err);

/* Recovers every node first, so that all commits are in sorted files. */
int exclusive_open(const char *address, const struct exclusive_options *options,
                   struct exclusive **out, vv_error *err);

struct env *exclusive_env(const struct exclusive *x);

/* Only for a repair: damage has kept a node from being recovered. Open it again afterwards. */
bool exclusive_is_unrecovered(const struct exclusive *x);

/* After a rewind of the store's clock: drops the metastore's lower bound on times, and shuts out
 * every client that has the store open. */
int exclusive_note_rewind(struct exclusive *x, vv_error *err);

void exclusive_close(struct exclusive *x); /* Accepts NULL. */
