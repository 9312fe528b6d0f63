#include "fs/undo/quota_meter.h"

#include "fs/history/dir_policies.h"
#include "fs/history/trees.h"
#include "fs/history/usage.h"
#include "fs/undo/branch_eviction.h"
#include "fs/undo/expiry.h"
#include "table/system_tables.h"

enum {
    /* Thinning aims one part in this many below the limit, so that it is seldom due. */
    HEADROOM_IN = 8,
    SPARED_DAYS = 1,
};

static uint64_t metadata_bytes(const struct directory_past *past) {
    return past->old_cells * QUOTA_CELL_BYTES;
}

static uint64_t total_bytes(const struct directory_past *past) {
    uint64_t sum = metadata_bytes(past) + past->live_xattr_bytes;
    for (size_t day = 0; day < USAGE_DAYS; day++) sum += past->bytes_by_age[day];
    return sum;
}

int quota_measure_history(const struct rows *rows, uint64_t dir, uint64_t *bytes, vv_error *err) {
    struct directory_past past;
    if (history_measure_past(rows, dir, &past, err) < 0) return vv_error_code(err);
    *bytes = total_bytes(&past);
    return 0;
}

/* Returns the greatest age below `tried` such that what is older makes up the excess, or failing
 * that the least that may go. Returns 0 if there is nothing to gain. */
static int64_t choose_days(const struct directory_past *past, uint64_t excess, int64_t tried) {
    int64_t days = 0;
    uint64_t freed = 0;
    for (int64_t day = tried - 1; day >= SPARED_DAYS && freed < excess; day--) {
        freed += past->bytes_by_age[day];
        if (past->bytes_by_age[day] > 0) days = day;
    }
    return days;
}

/* Frees the content that retention has given up, so that the measurement leaves it out. */
static int free_and_measure(struct fs *fs, struct expiry *memory, uint64_t dir,
                            struct directory_past *past, vv_error *err) {
    return expiry_run(fs, memory, EXPIRY_THINS_FIRST, err) < 0
               ? vv_error_code(err)
               : history_measure_past(fs_rows(fs), dir, past, err);
}

/* What has expired anyway goes first. Snapshots and locks may hold some of what is given up after
 * that, so it can take several steps. */
static int thin(struct fs *fs, const struct quota_limits *limits, void **memory,
                struct directory_past *past, vv_error *err) {
    if (!*memory) *memory = calloc(1, sizeof(struct expiry));
    if (!*memory) return vv_fail_memory(err);
    const struct rows *const rows = fs_rows(fs);
    const uint64_t goal = limits->history_bytes - limits->history_bytes / HEADROOM_IN;
    int rc = free_and_measure(fs, *memory, limits->dir, past, err);
    for (int64_t days = USAGE_DAYS; rc == 0 && total_bytes(past) >= limits->history_bytes;) {
        days = choose_days(past, total_bytes(past) - goal, days);
        if (days == 0) break;
        const int64_t time = system_aged(rows->db, days * VV_NS_PER_DAY);
        rc = (tree_forked(rows) ? branch_evict : dir_policy_evict)(rows, limits->dir, time, err);
        if (rc >= 0) rc = free_and_measure(fs, *memory, limits->dir, past, err);
    }
    return rc;
}

static int measure(struct fs *fs, const struct quota_limits *limits, void **memory,
                   uint64_t bytes[static GROWTH_KINDS], vv_error *err) {
    struct directory_past past;
    if (history_measure_past(fs_rows(fs), limits->dir, &past, err) < 0) return vv_error_code(err);
    /* If thinning fails, the last figures stand. */
    struct directory_past thinned = past;
    const int rc =
        total_bytes(&past) >= limits->history_bytes ? thin(fs, limits, memory, &thinned, err) : 0;
    bytes[GROWS_CONTENT] = total_bytes(rc < 0 ? &past : &thinned);
    bytes[GROWS_METADATA] = metadata_bytes(rc < 0 ? &past : &thinned);
    return rc;
}

static void free_memory(void *memory) {
    expiry_free(memory);
    free(memory);
}

const struct history_meter *const quota_meter = &(const struct history_meter){measure, free_memory};
