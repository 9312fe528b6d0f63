/* A region set is all the tables and regions of one process, with their one log. Any thread may
 * call anything between open and close. Where a function has a namesake in varve.h, the contract is
 * that one's. */
#pragma once

#include "base/buf.h"
#include "base/cache.h"
#include "base/env/env.h"
#include "base/features.h"
#include "region/blob/packs.h"

struct region_set;
struct sharing;

#define SNAPSHOTS_TABLE "varve.snapshots"

struct region_options {
    enum varve_open_mode mode;
    struct cache *cache; /* Borrowed. */
    uint64_t memstore_bytes;
    uint64_t region_bytes; /* The size at which a region splits. With 0 it grows with the table, */
    uint64_t max_region_bytes; /* up to this. */
    int32_t compress_level;
    bool is_read_only;
    bool has_threads; /* Without, the commit that fills the memstores does all the maintenance. */
    /* Borrowed. A read-only set may have none, and then replays its log without checking blobs. */
    struct packs *packs;
    void *owner; /* For region_set_owner, and for: */
    /* Called once the env is known to be a store, to recover the packs. May be NULL. */
    int (*before_replay)(void *owner, vv_error *err);
    const struct sharing *sharing; /* Borrowed. NULL unless other processes share the store. */
    /* Copied to the start of each table, where table/backend.h looks for it. */
    const struct backend *backend;
};

/* These two make a set writable that was opened read-only. The first tells whether its format
 * allows that. The second starts its threads and takes commits from then on, so the env must take
 * writes by then. */
int region_set_allow_writing(const struct region_set *set, vv_error *err);
int region_set_start_writing(struct region_set *set, vv_error *err);

/* Borrows the env until region_set_close. */
int region_set_open(struct env *env, const struct region_options *options, struct region_set **out,
                    bool *is_new, vv_error *err);
/* Call it before closing, to make other threads' long work end soon with -ECANCELED. */
void region_set_interrupt(struct region_set *set);
int region_set_close(struct region_set *set, vv_error *err);

/* Refuses all later writes with `err`, for when memory and disk may disagree. Reads go on. Returns
 * err's code. */
int region_set_stop(struct region_set *set, vv_error *err);
/* Fails with the cause, once the set has stopped. */
int region_set_check_running(struct region_set *set, vv_error *err);

/* Durable when it returns. Does nothing if the store has the flag. */
int region_set_add_feature(struct region_set *set, enum feature feature, vv_error *err);

int64_t region_set_created(const struct region_set *set);

/* These fill in the fields that the regions know, and leave the others alone. */
void region_set_status(struct region_set *set, struct varve_status *out);
void region_set_statistics(struct region_set *set, struct varve_statistics *out);
/* Only log_bytes, memstore_bytes and is_erasing. */
void region_set_measure_memory(struct region_set *set, struct varve_status *out);
uint64_t region_set_log_bytes(struct region_set *set);
int region_set_list(struct region_set *set, varve_region_visitor *visit, void *context);

int region_set_create_table(struct region_set *set, const struct varve_schema *schema,
                            const vv_slice *splits, size_t split_count, struct varve_table **out,
                            vv_error *err);
int region_set_ensure_table(struct region_set *set, const struct varve_schema *schema,
                            struct varve_table **out, vv_error *err);
/* As varve_table_clone, but for system tables too. */
int region_set_clone(struct varve_table *parent, const char *name, int64_t as_of,
                     struct varve_table **out, vv_error *err);
void *region_set_owner(const struct varve_table *table); /* From its set's options. */
struct varve_table *region_set_table(struct region_set *set, uint32_t id);           /* Or NULL. */
struct varve_table *region_set_find_table(struct region_set *set, const char *name); /* Or NULL. */
struct varve_table *region_set_find_table_at(struct region_set *set, const char *name,
                                             int64_t as_of); /* Likewise. */

int region_set_alter(struct varve_table *table, const struct varve_family *families, size_t count,
                     vv_error *err);
int region_set_truncate(struct varve_table *table, vv_error *err);
int region_set_drop(struct varve_table *table, vv_error *err);
/* Drops a system table, which no read can show from then on. A collection frees its cells. */
int region_set_destroy(struct varve_table *table, vv_error *err);

/* Lets a cluster's node take part in a commit. No other commit comes between its two calls. */
struct commit_hook {
    /* Called once the batch is final and would commit. It may still refuse the batch, or set the
     * next two fields. */
    int (*seal)(struct commit_hook *hook, vv_slice batch, vv_error *err);
    int64_t time;  /* Later than a reading of the clock that `seal` took; or 0 for the next. */
    vv_slice note; /* Logged with the batch, for sharing.replay_note. */
    int64_t sum;   /* The result of an increment, set before `seal`. */
    void (*logged)(struct commit_hook *hook, int64_t time); /* Called if anything was logged. */
};

/* Runs just before a commit, with no other commit between. It may read the present, add to the
 * batch, or fail the commit. */
struct commit_guard {
    int (*check)(void *context, vv_error *err);
    void *context;
    struct commit_hook *hook; /* May be NULL. */
};

/* `batch` is a run of valid mutations. `guard` may be NULL. */
int region_set_commit(struct region_set *set, const struct buf *batch,
                      const struct commit_guard *guard, int64_t *time, vv_error *err);
int region_set_sync(struct region_set *set, vv_error *err);

int64_t region_set_now(struct region_set *set);

int64_t region_set_last_commit(struct region_set *set);
int region_set_fix_past(struct region_set *set, int64_t time, vv_error *err);

/* Makes sure that no commit can still come at or before a time. -ERANGE if it is in the future. */
int region_set_settle(struct region_set *set, int64_t time, vv_error *err);

int region_set_flush(struct region_set *set, vv_error *err);
int region_set_compact(struct varve_table *table, vv_error *err);
int region_set_split(struct varve_table *table, vv_slice row, vv_error *err);
int region_set_merge(struct varve_table *table, vv_slice row, vv_error *err);
