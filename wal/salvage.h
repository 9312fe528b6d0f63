/* Makes a sound log of what a damaged one still has. */
#pragma once

#include "base/env/object.h"
#include "wal/wal.h"

struct salvage_hooks {
    void *context;
    /* Records that were synced are missing from this segment, from between these two times. Either
     * may be 0 if no record tells it. */
    int (*on_gap)(void *context, uint64_t segment, int64_t after, int64_t before, vv_error *err);
    /* Sees each record that is kept, after the gap before it. May be NULL. */
    int (*on_record)(void *context, const struct wal_record *record, vv_error *err);
};

/* Reports each gap. With `replaces`, it also makes a new log of the remaining records. The old
 * segments are removed when the log is next opened. */
int wal_salvage(struct env *env, const struct salvage_hooks *hooks, bool replaces, vv_error *err);

/* Durably adds a record after those that wal_salvage would keep. Any damage stays, to be found. */
int wal_salvage_append(struct env *env, const struct wal_record *record, vv_error *err);
