/* The times that retention has left readable. Zeroed, it has them all. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

typedef VEC(int64_t) time_list;

struct readable {
    int64_t horizon; /* Every time from this one on. */
    time_list kept;  /* And these earlier ones, in order. */
};

/* The index of the first of some ordered times that is not before `time`. */
size_t time_list_seek(const time_list *times, int64_t time);

/* Whether one of some ordered times lies in [born, died). */
static inline bool time_list_overlaps(const time_list *times, int64_t born, int64_t died) {
    const size_t first = time_list_seek(times, born);
    return first < times->len && times->at[first] < died;
}

/* For a list of bounds, in which each pair is the start of an interval and its excluded end:
 * whether one of those has the time. */
static inline bool time_bounds_have(const time_list *bounds, int64_t time) {
    return time_list_seek(bounds, time + 1) % 2 == 1;
}

void time_list_sort(time_list *times);
void time_list_sort_unique(time_list *times); /* Sorts, and drops repeats. */

int64_t readable_after(const struct readable *r, int64_t time);  /* At or after. */
int64_t readable_before(const struct readable *r, int64_t time); /* At or before, or 0. */

static inline bool readable_has(const struct readable *r, int64_t time) {
    return readable_after(r, time) == time;
}

/* Whether any readable time lies in [born, died). */
static inline bool readable_overlaps(const struct readable *r, int64_t born, int64_t died) {
    return readable_after(r, born) < died;
}
