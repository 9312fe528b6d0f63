/* Binary search, with the comparison written in place. */
#pragma once

#include <stddef.h>

/* Sets the variable `i` to the first index below `count` for which `is_before` is false, or else to
 * `count`. `is_before` is an expression in `i` that holds for some first part of the indexes. */
#define BISECT(i, count, is_before)                                                                \
    do {                                                                                           \
        size_t bisect_low = 0;                                                                     \
        for (size_t bisect_high = (count); bisect_low < bisect_high;) {                            \
            (i) = bisect_low + (bisect_high - bisect_low) / 2;                                     \
            if (is_before)                                                                         \
                bisect_low = (i) + 1;                                                              \
            else                                                                                   \
                bisect_high = (i);                                                                 \
        }                                                                                          \
        (i) = bisect_low;                                                                          \
    } while (0)
