/* Discards the past contents of chosen files in one tree, and leaves the marks by which
 * fs/history/discarded.h knows of that. Snapshots, pins, the lock and what any branch shows are
 * spared. A branch loses only what was written in it. The blobs go at the next collection. */
#pragma once

#include "fs/history/trees.h"
#include "table/discard.h"

struct past_contents { /* Start it zeroed, but for the first three. */
    const struct rows *rows;
    int64_t before;  /* What a time from this one on shows stays. */
    bool is_dry_run; /* All files stay in the queue. */
    struct discard_sizes sizes;
    VEC(uint64_t) queued; /* In order. */
    struct discard *discard;
};

/* Returns whether the file has anything to lose. Files come in order of id. */
int past_contents_add(struct past_contents *p, uint64_t id, vv_error *err);

/* Discards for those that are still queued. */
int past_contents_apply(struct past_contents *p, vv_error *err);
void past_contents_free(struct past_contents *p);
