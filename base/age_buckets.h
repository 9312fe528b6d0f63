/* Thins a list of times, the more the older they are. Times that share a bucket are listed as the
 * last of them. At coarseness N, a bucket is the largest power of two within an age divided by
 * 2^(AGE_COARSENESS_STEPS - 1 - N); at 0 it is an instant. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    AGE_COARSENESS_STEPS = 24
};

/* Whether `time` is the last of its bucket, given the one after it. Ages count from `newest`. */
static inline bool age_bucket_ends(int64_t time, int64_t next, int64_t newest, int coarseness) {
    const uint64_t age = (uint64_t)(newest - time);
    const uint64_t width = coarseness ? age >> (AGE_COARSENESS_STEPS - 1 - coarseness) : 0;
    const int shift = 63 - __builtin_clzll(width | 1);
    return time >> shift != next >> shift;
}

/* Thins times that are in order to at most `most`, as finely as that allows. Returns how many are
 * left. */
static inline size_t age_thin(int64_t *times, size_t count, size_t most) {
    for (int coarseness = 0; coarseness < AGE_COARSENESS_STEPS; coarseness++) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (i + 1 == count ||
                age_bucket_ends(times[i], times[i + 1], times[count - 1], coarseness))
                times[kept++] = times[i];
        count = kept;
        if (count <= most) break;
    }
    return count;
}
