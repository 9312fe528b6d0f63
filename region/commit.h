/* The write path: appends a batch to the log and adds its cells to the memstores. It starts at
 * region_set_commit, in region_set.h. */
#pragma once

#include "region/cell/mutation.h"
#include "region/region_set.h"
#include "wal/wal.h"

/* The wal_replayer of a set, which is its context. */
int commit_replay(void *context, const struct wal_record *record, bool was_synced, vv_error *err);

/* Makes every commit so far durable, with its blobs. Nothing else syncs the log. */
int commit_sync_log(struct region_set *set, vv_error *err);

/* Logs a record, for a caller that holds commit_mu. Call workers_notice once that is unlocked. */
int commit_log_locked(struct region_set *set, const struct wal_record *record, vv_error *err);

/* The same for a record that has a note, such as a cluster's dedup record, before its batch. `type`
 * is an enum record_type. */
int commit_log_noted_locked(struct region_set *set, uint8_t type, int64_t time, vv_slice note,
                            vv_slice batch, vv_error *err);

/* Enters the time of a schema change in the change index. The caller holds commit_mu. */
int commit_note_schema_locked(struct region_set *set, int64_t time, vv_error *err);

/* Logs and applies a batch that has been checked. Either it or the note may be empty. */
int commit_at_locked(struct region_set *set, int64_t time, vv_slice note, vv_slice batch,
                     vv_error *err);

/* ---- System batches ---- */

/* Writes to the system tables. It is not atomic: a large batch is committed in parts. */
struct system_batch { /* Start it zeroed but for the set. */
    struct region_set *set;
    struct buf mutations;
};

int system_batch_add(struct system_batch *batch, const struct mutation *m, vv_error *err);

/* Commits the rest, unless `status` is a failure, which it then returns. Frees the batch. */
int system_batch_end(struct system_batch *batch, int status, vv_error *err);
