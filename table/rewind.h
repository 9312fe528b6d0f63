/* Brings a store whose clock is ahead back to the system's. */
#ifndef VARVE_TABLE_REWIND_H
#define VARVE_TABLE_REWIND_H

#include "region/repair/rewind.h"

/* Nobody else may have the store in `env` open. It is rewound wholly or not at all, also through a
 * crash. `secret` is empty unless the store is encrypted. */
int rewind_clock(struct env *env, vv_slice secret, struct rewind_outcome *out, vv_error *err);

#endif
