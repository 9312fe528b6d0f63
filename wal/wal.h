/* The write-ahead log: a chain of segments that all regions of a process share. Any thread may call
 * anything; close only after every other call has returned.
 *
 * A record may refer to data in other files, of which the log knows nothing. So the log never syncs
 * records by itself: its caller does, in two steps, and syncs that data in between. */
#pragma once

#include "base/env/env.h"

struct wal;

struct wal_record {
    uint8_t type; /* The caller's to choose, but not 0. */
    int64_t time;
    vv_slice body;
};

enum wal_verdict {
    WAL_ACCEPT,
    WAL_REJECT, /* The log ends before this record. Only for one that is not known synced. */
};

/* Returns a verdict or an error. `was_synced` says that the record, and so all that it depends on,
 * is known to have been made durable. */
typedef int wal_replayer(void *context, const struct wal_record *record, bool was_synced,
                         vv_error *err);

/* Durably starts an empty log, for a new store. */
int wal_create(struct env *env, vv_error *err);

/* Replays the log in order, up to a torn tail, and makes what it replayed durable. A bad record
 * that had been synced is -EBADMSG. Needs no free space. Borrows env until wal_close. */
int wal_open(struct env *env, wal_replayer *replay, void *context, struct wal **out, vv_error *err);
void wal_close(struct wal *w); /* Accepts NULL. Does not sync. */

enum {
    WAL_SYNC_FIRST = 1
};

/* On a disk the record survives the process at once; anywhere, it is durable after the next sync.
 * After a failure, a crash may or may not replay the record, and the next append starts a new
 * segment. Returns WAL_SYNC_FIRST, and appends nothing, if it has to start a new segment while the
 * last one has unsynced records: sync, and call it again. */
int wal_append(struct wal *w, const struct wal_record *record, vv_error *err);

/* Returns 0 once every record so far is durable, which concurrent callers achieve with one sync
 * between them. Or it returns 1 to have this caller lead that sync: the caller must make durable
 * whatever the records so far refer to, and then call wal_end_sync. Accepts NULL. */
int wal_begin_sync(struct wal *w, vv_error *err);
/* Syncs the records that were there at wal_begin_sync, unless `status` is the caller's failure,
 * which `err` describes. After either kind of failure nothing says what reached the disk, so every
 * later sync and append fails too. */
int wal_end_sync(struct wal *w, int status, vv_error *err);

/* How long ago the oldest record that is not yet durable was appended, or 0. Takes no lock. Accepts
 * NULL. */
int64_t wal_unsynced_age_ns(struct wal *w);

/* A record tells how far the log was synced when it was written. This writes an empty one if a sync
 * has come since, so that damage to the last synced records does not pass for a torn tail. */
int wal_mark_synced(struct wal *w, vv_error *err);

/* Sends later records to a new segment, and returns that boundary. Does no I/O. */
uint64_t wal_roll(struct wal *w);

/* Removes the segments before a boundary. Their records must be durable elsewhere, and the log must
 * have been synced since wal_roll gave the boundary. */
int wal_trim(struct wal *w, uint64_t boundary, vv_error *err);

/* Reads the synced records back, beside appends but not beside wal_trim. -EBADMSG if they would not
 * replay, and then `segment` is the one to blame. */
int wal_verify(struct wal *w, uint64_t *segment, vv_error *err);

/* In all segments. Accepts NULL. */
uint64_t wal_bytes(struct wal *w);
