/* Chooses which of a family store's files to compact. */
#pragma once

#include "region/compaction/family_store.h"

enum {
    PICKER_STALL_RUNS = 32 /* With this many live runs, flushing waits for compaction. */
};

struct compaction_choice {
    struct run_window window;
    uint32_t urgency;    /* 0 if there is nothing to do. */
    bool is_for_readers; /* Flush, then compact all live runs, whatever the window says. */
};

/* `wasted` is how many dead cells reads of the present have passed over since the last compaction
 * of all live runs. `cleared` is the time of the family's last truncation, or 0. */
struct compaction_choice picker_choose(const struct family_store *s, uint64_t wasted,
                                       int64_t cleared, bool is_clone);

/* Whether passing over that many cells has cost more than clearing them away would. */
bool picker_is_wasteful(const struct family_store *s, uint64_t wasted);
