/* Makes or updates a replica of an open store. Not part of the public API. */
#pragma once

#include "region/replica/replica.h"

struct copy_result {
    int64_t time;         /* Of the last commit that the replica holds. */
    uint64_t bytes;       /* That were copied. */
    uint64_t fingerprint; /* What copy_fingerprint gives until there is more to copy. */
};

/* `to` must be empty or a replica of this store, and not open. It gets all history, snapshots and
 * tables up to now, under the same secret. If this fails or is interrupted, it stays the last good
 * replica. Damage is -EBADMSG: it is not copied, and takes nothing from the replica. A store that
 * is open read_only will do, also after a crash. */
int copy_store(struct varve *db, struct env *to, const struct replica_options *options,
               struct copy_result *out, vv_error *err);

/* A hash of all that a replica would get. It is cheap, and the same in every process. */
uint64_t copy_fingerprint(struct varve *db);

/* The same for a cluster, whose files cannot be listed cheaply. */
uint64_t copy_fingerprint_as_of(struct varve *db, int64_t last_commit);

/* The data key, which a replica shares; or NULL. */
const struct cipher_key *copy_data_key(const struct varve *db);
