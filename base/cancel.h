/* Cooperative cancellation of the work that a thread does for a caller who may go away. Long loops
 * call cancel_check, and fail like any other step. Nothing that commits, flushes or compacts calls
 * it, so a cancellation never interrupts a write. All of this is about the calling thread. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Returns why the work is no longer wanted, as a constant string; or NULL while it is. */
typedef const char *cancel_probe(void *context);

/* Between these two, the thread's work can be cancelled. They do not nest. */
void cancel_begin(cancel_probe *probe, void *context);
void cancel_end(void);

/* -ECANCELED from the time that the probe has given a reason. It is cheap enough to call for each
 * cell, as only one call in a few dozen asks the probe. */
int cancel_check(vv_error *err);

/* Work that must not be left half done turns cancellation off before its first change. */
void cancel_set_enabled(bool is_enabled);

/* For the result of a caller's callback that has no vv_error: a negative one cancels the work, and
 * is returned with a message. Otherwise returns 0. */
static inline int cancel_if_negative(int result, vv_error *err) {
    return result < 0 ? vv_fail(err, result, "cancelled") : 0;
}
