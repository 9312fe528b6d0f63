#include "region/cell/readable_times.h"

#include "base/bisect.h"
#include "base/macros.h"

size_t time_list_seek(const time_list *times, int64_t time) {
    size_t i;
    BISECT(i, times->len, times->at[i] < time);
    return i;
}

static int compare_times(const void *left, const void *right) {
    return VV_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

void time_list_sort(time_list *times) {
    VEC_SORT(times, compare_times);
}

void time_list_sort_unique(time_list *times) {
    time_list_sort(times);
    size_t len = 0;
    for (size_t i = 0; i < times->len; i++)
        if (len == 0 || times->at[len - 1] != times->at[i]) times->at[len++] = times->at[i];
    times->len = len;
}

int64_t readable_after(const struct readable *r, int64_t time) {
    if (time >= r->horizon) return time;
    const size_t i = time_list_seek(&r->kept, time);
    return i < r->kept.len ? r->kept.at[i] : r->horizon;
}

int64_t readable_before(const struct readable *r, int64_t time) {
    if (time >= r->horizon) return time;
    const size_t i = time_list_seek(&r->kept, time + 1);
    return i > 0 ? r->kept.at[i - 1] : 0;
}
