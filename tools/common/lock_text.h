/* A history lock in words, for `varve retain` and `varve status`. */
#pragma once

#include "varve.h"

struct lock_text {
    char text[VARVE_RETENTION_TEXT_SIZE];
};

/* Such as "ends in 36h", or "" if no weakening is pending. */
struct lock_text lock_describe_weakening(const struct varve_lock *lock);
