/* The times at which a directory's past, as dir_past.h has it, shows something new. */
#pragma once

#include "fs/history/dir_past.h"

/* Leaves out the changes that one user cannot see. Both functions return 1, 0 or an error. */
struct moment_filter {
    uint32_t user;
    int (*shows)(void *context, struct fs_ref file, vv_error *err); /* Its time is pinned. */
    int (*hides_all_below)(void *context, uint64_t dir, vv_error *err);
    void *context;
};

/* As varve_moment_list, for the changes at and below the directory. The root has that very list,
 * whatever its filter. The last moment is no later than the last commit, and dir_past_find may find
 * nothing at some. It costs the history of what has been in the directory. For a large one with a
 * cache, later calls cost no more than the store's changes since. */
int dir_moments_list(const struct dir_past *d, uint32_t most, varve_moment_visitor *visit,
                     void *context, vv_error *err);

/* The first whole second from `time` on. */
static inline int64_t moment_round_up(int64_t time) {
    return time + (VV_NS_PER_S - time % VV_NS_PER_S) % VV_NS_PER_S;
}
