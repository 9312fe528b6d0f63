/* The lock of a retention policy: history younger than its age cannot be removed, and a lower age
 * takes effect only once the higher one has passed. Time counts as it does for retention, so
 * setting the system's clock forward does not shorten the wait. */
#pragma once

#include "base/env/clock.h"

/* As the age to set: leave the lock as it is. */
#define HISTORY_LOCK_UNCHANGED INT64_C(-1)

/* Zeroed, it locks nothing. It is not rewritten when a wait ends, so ask history_lock_state. */
struct history_lock {
    int64_t age_ns;
    int64_t began;    /* Since when there has been a lock without a break. */
    int64_t weakened; /* When next_age_ns was asked for, or 0. */
    int64_t next_age_ns;
};

struct varve_lock history_lock_state(const struct history_lock *lock, struct clock *clock);

/* Asking again for an age that is awaited, or for a higher one, does not restart the wait. */
void history_lock_change(struct history_lock *lock, struct clock *clock, int64_t age_ns);

void history_lock_put(struct buf *out, const struct history_lock *lock);
struct history_lock history_lock_get(struct cursor *c);

/* Fails with -EPERM. `consequence` completes "the history is locked, so". */
int history_lock_refuse(const char *consequence, vv_error *err);
