/* The mark that `varve run` leaves on its processes: a random hard limit on file locks. Linux does
 * not enforce that limit, every descendant inherits it, and only root can raise it again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#define RUN_TAG_RESOURCE RLIMIT_LOCKS
#define RUN_TAG_MIN (UINT64_C(1) << 61)
#define RUN_TAG_MAX (UINT64_C(1) << 62)

static inline bool run_tag_is_valid(uint64_t limit) {
    return limit >= RUN_TAG_MIN && limit < RUN_TAG_MAX;
}
