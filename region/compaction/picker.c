/* Size-tiered compaction: adjacent runs of about one size are merged, so a cell is rewritten a
 * logarithmic number of times. Only adjacent ones are, since the list must stay in order of age. */
#include "region/compaction/picker.h"

enum {
    MIN_LIVE_WIDTH = 4,
    MAX_LIVE_RUNS = 12,
    MIN_HISTORY_WIDTH = 8,
    MAX_HISTORY_RUNS = 32,
    SMALL_RUN_BYTES = 64 << 10, /* Not worth telling apart by size. */
    MIN_TOMBSTONES = 256,
    CELLS_PER_TOMBSTONE = 4,
    MIN_WASTED = 100000,
    WASTED_PER_CELL = 4,  /* Rewriting a cell costs about as much as passing it this often. */
    URGENCY_CLEAN_UP = 1, /* All others are higher, and rise with the number of live runs. */
};

/* The newest window in which each run is at most twice the size of the largest newer one. */
static struct run_window find_similar(const run_list *runs, size_t min_width) {
    for (size_t end = runs->len; end >= min_width; end--) {
        size_t first = end - 1;
        uint64_t largest = VV_MAX(runs->at[first].bytes, SMALL_RUN_BYTES);
        while (first > 0 && runs->at[first - 1].bytes <= 2 * largest) {
            first--;
            largest = VV_MAX(largest, runs->at[first].bytes);
        }
        if (end - first >= min_width)
            return (struct run_window){.first = first, .count = end - first};
    }
    return (struct run_window){0};
}

static struct run_window find_cheapest(const run_list *runs, size_t width) {
    struct run_window best = {.count = width};
    uint64_t least = UINT64_MAX;
    for (size_t first = 0; first + width <= runs->len; first++) {
        uint64_t bytes = 0;
        for (size_t i = first; i < first + width; i++) bytes += runs->at[i].bytes;
        if (bytes < least) best.first = first;
        least = VV_MIN(least, bytes);
    }
    return best;
}

static struct run_window find_tier(const run_list *runs, size_t min_width, size_t max_runs) {
    const struct run_window similar = find_similar(runs, min_width);
    return similar.count == 0 && runs->len > max_runs ? find_cheapest(runs, min_width) : similar;
}

/* A file from before a split, of which the regions that shared it no longer use over a quarter. */
static struct run_window find_underused(const run_list *runs) {
    for (size_t i = 0; i < runs->len; i++) {
        const uint64_t bytes = sorted_file_summary(runs->at[i].file)->bytes;
        if (sorted_file_count_use(runs->at[i].file, 0) < bytes - bytes / 4)
            return (struct run_window){.first = i, .count = 1};
    }
    return (struct run_window){0};
}

struct cell_counts {
    uint64_t cells;
    uint64_t tombstones;
};

static struct cell_counts count_live(const struct family_store *s) {
    struct cell_counts counts = {0};
    for (size_t i = 0; i < s->live.len; i++) {
        const struct sorted_summary *summary = sorted_file_summary(s->live.at[i].file);
        counts.cells += summary->cells;
        counts.tombstones += summary->tombstones;
    }
    return counts;
}

bool picker_is_wasteful(const struct family_store *s, uint64_t wasted) {
    return wasted >= MIN_WASTED && wasted >= count_live(s).cells * WASTED_PER_CELL;
}

/* In a clone, those of the oldest run may hide inherited cells, and then outlast any compaction. */
static bool has_many_tombstones(const struct family_store *s, bool is_clone) {
    struct cell_counts counts = count_live(s);
    if (is_clone && s->live.len > 0)
        counts.tombstones -= sorted_file_summary(s->live.at[0].file)->tombstones;
    return counts.tombstones >= MIN_TOMBSTONES &&
           counts.tombstones * CELLS_PER_TOMBSTONE >= counts.cells;
}

static bool has_cells_before(const struct family_store *s, int64_t time) {
    for (size_t i = 0; i < s->live.len; i++)
        if (sorted_file_summary(s->live.at[i].file)->earliest_birth < time) return true;
    return false;
}

struct compaction_choice picker_choose(const struct family_store *s, uint64_t wasted,
                                       int64_t cleared, bool is_clone) {
    const uint32_t urgency = URGENCY_CLEAN_UP + 1 + (uint32_t)s->live.len;
    struct run_window window = {.count = s->live.len};
    if (picker_is_wasteful(s, wasted)) return (struct compaction_choice){window, urgency, true};
    if (!has_many_tombstones(s, is_clone) && !has_cells_before(s, cleared))
        window = find_tier(&s->live, MIN_LIVE_WIDTH, MAX_LIVE_RUNS);
    if (window.count > 0) return (struct compaction_choice){window, urgency, false};
    window = find_underused(&s->live);
    if (window.count > 0) return (struct compaction_choice){window, URGENCY_CLEAN_UP, false};

    window = find_tier(&s->history, MIN_HISTORY_WIDTH, MAX_HISTORY_RUNS);
    if (window.count == 0) window = find_underused(&s->history);
    window.in_history = true;
    return (struct compaction_choice){window, window.count > 0 ? URGENCY_CLEAN_UP : 0, false};
}
