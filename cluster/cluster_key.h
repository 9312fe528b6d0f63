/* The secret that admits a process to a cluster. */
#pragma once

#include "base/cipher.h"

/* Two secrets are derived from it, since the one for ZooKeeper travels in the clear. */
struct cluster_key {
    struct cipher_key for_tls;
    char for_zookeeper[sizeof "varve:" + 2 * KEY_BYTES]; /* A digest's user and password. */
};

/* `path` is NULL if none was given. With `may_make`, a missing file is made. White space around the
 * key is no part of it. */
int cluster_key_load(const char *path, bool may_make, struct cluster_key *out, vv_error *err);
void cluster_key_wipe(struct cluster_key *key);
