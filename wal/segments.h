/* The stored list of the log's segments. A segment counts only once it is listed, so a half-made
 * one is harmless and a missing one is noticed. */
#pragma once

#include "base/env/env.h"
#include "base/vec.h"
#include "wal/wal.h"

struct segment {
    uint64_t id;
    uint64_t epoch;
    /* Where its records end. Stored for all but the last segment, whose end replay must find. */
    uint64_t length;
};

struct segment_list {
    uint64_t epoch; /* Rises each time that the log is opened. */
    uint64_t next_id;
    VEC(struct segment) segments; /* Oldest first. */
};

int segment_list_load(struct env *env, struct segment_list *list, vv_error *err);

/* Stores the list without its first `skip` segments. */
int segment_list_save(struct env *env, const struct segment_list *list, size_t skip, vv_error *err);

/* Removes the segments that are not on the list. */
int segment_list_sweep(struct env *env, struct segment_list *list, vv_error *err);

/* ---- Replay ---- */

/* Replays one segment. For the last one, it also finds where the records end and syncs them. */
int segment_replay(struct env *env, struct segment *segment, bool is_last, wal_replayer *replay,
                   void *context, vv_error *err);
