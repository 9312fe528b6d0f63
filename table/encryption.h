/* Gives a store its data key. */
#pragma once

#include "base/cipher.h"

/* Unlocks the store, or makes a key for one that is about to be made, as the options ask; or takes
 * the key that is `known`. */
int encryption_open(struct varve *db, const struct varve_options *options,
                    const struct cipher_key *known, vv_error *err);
void encryption_close(struct varve *db);

/* Refuses a secret that would not open the store, unless that has no keys to tell by. */
int encryption_check_secret(struct varve *db, vv_slice secret, vv_error *err);
