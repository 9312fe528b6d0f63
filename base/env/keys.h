/* A store's data key, wrapped by the user's secret. Losing it would lose everything, so it is
 * stored twice. */
#pragma once

#include "base/cipher.h"
#include "base/env/env.h"

enum {
    KEYS_COPIES = 2, /* Their ids count from 1. */
    KEYS_DEFAULT_COST = 17,
    KEYS_MAX_COST = 20,
};

/* Returns 1 and the data key, or 0 if the env has none. -ENOKEY if it has one and the secret is
 * empty; -EKEYREJECTED if the secret is wrong. Rewrites a copy that is damaged or out of step. */
int keys_unlock(struct env *env, vv_slice secret, struct cipher_key *data_key, vv_error *err);

/* Wraps the data key with this secret, in place of any other. After a failure either may work. */
int keys_save(struct env *env, vv_slice secret, uint32_t cost, const struct cipher_key *data_key,
              vv_error *err);

int keys_remove(struct env *env, vv_error *err);

/* Returns whether the env has nothing but, perhaps, keys. */
int keys_are_alone(struct env *env, vv_error *err);
