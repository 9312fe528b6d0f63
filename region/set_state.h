/* The inside of a region set, and the types of its log's records. docs/internals/locking.md has the
 * order of the locks. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "region/catalog/erasures.h"
#include "region/catalog/loss_records.h"
#include "region/catalog/retention_rules.h"
#include "region/catalog/root.h"
#include "region/catalog/table_handle.h"
#include "region/memstore/memstore.h"
#include "region/region_set.h"
#include "region/shared.h"
#include "region/shared_ancestors.h"
#include "region/workers.h"
#include "wal/wal.h"

enum {
    CATALOG_TABLE = 0
};

enum record_type { /* Stored. */
    RECORD_BATCH = 1,
    RECORD_CLOCK = 2,    /* No body: it says that the clock had reached its time. */
    RECORD_SCHEMA = 3,   /* No body: the catalog may have a schema version of its time. */
    RECORD_NOTED = 4,    /* A sized note, and a batch. */
    RECORD_PREPARED = 5, /* The same, undecided. It matters only while no record follows it. */
    RECORD_CLONE = 6,    /* See catalog/clone_record.h. */
};

/* Tables by the hash of their name, newest first. */
struct table_names {
    struct varve_table *buckets[1024];
    size_t count; /* Tables of higher ids are yet to be added. */
};

/* Only for a set that is shared with other processes. See shared.h. */
struct shared_state {
    /* Held by a commit from its preparing to its decision, or by a pause. */
    pthread_mutex_t commit_mu;
    pthread_mutex_t refresh_mu; /* Lets one refresh run. The next three change under it. */
    _Atomic uint64_t catalog_fingerprint;
    _Atomic uint64_t rules_fingerprint;
    /* Why one of the set's regions could not be loaded. Its code is 0 if all were. */
    vv_error unloadable;
    time_list seconds;   /* Changed seconds that are yet to be published. Under state_mu. */
    struct buf prepared; /* The body of the record that ended the log, if that was undecided. */
    struct manifest_cache ancestors;
};

struct region_set {
    struct region_options options;
    struct env *env;
    struct file_options file_options;
    struct clock clock;
    struct wal *wal; /* NULL in a shared set that is no node's. */
    struct workers workers;
    int64_t created;
    int64_t copied; /* See struct root. */
    uint64_t catalog_region;
    struct loss_records loss_records;
    struct features features;  /* As in the root. Changes under flush_mu and state_mu. */
    int64_t saved_lower_bound; /* Of the clock, in the root. Under flush_mu. */

    _Atomic int64_t last_commit; /* Its batch, and all before, are wholly in the memstores. */
    _Atomic int64_t settled;     /* No commit is under way, or will come, at or before this. */
    _Atomic int64_t fixed;       /* The same, even after a crash. */
    _Atomic int64_t flushed;     /* Every commit up to this time is in sorted files. */
    _Atomic uint64_t fullness; /* The active generation's memory or its log, whichever is larger. */
    _Atomic uint32_t obsolete_files; /* See struct file_options. */
    _Atomic bool has_stopped;        /* See region_set_stop. */

    pthread_mutex_t flush_mu;   /* Lets one flush run. */
    pthread_mutex_t compact_mu; /* Lets one compaction or split run. */
    pthread_mutex_t naming_mu;  /* Lets one table be made. */
    pthread_mutex_t layout_mu;  /* Lets one change to schemas, regions or manifests run. */

    pthread_mutex_t commit_mu; /* Orders commits. Guards the active memstores, and: */
    struct varve_table *changes;
    int64_t changed_second;
    bool has_schema_changes; /* Some table has been altered, truncated or dropped. */

    /* Guards the rest. Readers take it briefly, to hold what they need. Writers take it after their
     * other locks. */
    pthread_mutex_t state_mu;
    table_list tables; /* By id. */
    struct table_names names;
    size_t logged_clones; /* How many of the last tables are in the log but not the catalog. */
    struct generation *active;
    struct generation *frozen; /* NULL unless a flush is under way or has failed. */
    struct rules *rules;       /* What reads go by. */
    /* What compactions go by. These may keep more times than `rules` while those are being
     * stored. */
    struct rules *stored_rules;
    struct link pins;          /* Of struct time_pin. */
    struct erasures *erasures; /* NULL unless an erasure is pending. */
    vv_error stop_cause;

    struct shared_state shared;
};

struct features set_get_features(struct region_set *set);

int region_set_save_root(struct region_set *set, int64_t flushed, vv_error *err);

/* As table_new, for a table that the caller will add to the set. */
struct varve_table *set_new_table(struct region_set *set, uint32_t id,
                                  struct schema_version *latest);

struct region *set_hold_region(struct varve_table *t, vv_slice row);

/* Leaves the region that has the row out of maintenance until its next flush. */
void set_back_off(struct varve_table *t, vv_slice row);

/* Releases `previous`, and holds the region after it, or with NULL the first. Returns NULL after
 * the last. Splits and merges may run meanwhile. */
struct region *set_hold_next_region(struct varve_table *t, struct region *previous);

/* Visits every region that the set looks after, held. A non-zero result ends the walk and is
 * returned. */
typedef int region_visitor(void *context, struct varve_table *t, struct region *r);
int set_visit_regions(struct region_set *set, region_visitor *visit, void *context);
int table_visit_regions(struct varve_table *t, region_visitor *visit, void *context);

/* ---- What a shared set does differently. In any other, the first three do nothing. ---- */

/* Call these around a split or a merge, with compact_mu held. They take the catalog lock and
 * refresh the tables, and release the lock. */
int shared_begin_change(struct region_set *set, vv_error *err);
void shared_end_change(struct region_set *set);

int shared_publish_seconds(struct region_set *set, vv_error *err);

/* Records that the set owns these new regions, before the catalog lists them. */
int shared_record_ownership(struct region_set *set, struct region *const *regions, size_t count,
                            vv_error *err);

/* -EREMOTE if the batch names a row of a remote region. */
int shared_check_batch(struct region_set *set, vv_slice batch, vv_error *err);

/* The error for using a remote region: -EREMOTE, or -EBADMSG if it is unloadable. */
int shared_refuse(const struct varve_table *t, const struct region *r, vv_error *err);

/* A stand-in for a region that another node has. NULL if there is no memory. */
struct region *shared_new_remote(uint64_t id, uint32_t table, vv_slice from_row, vv_slice end_row,
                                 uint64_t owner);

/* Fails if the node's lease has run out, and may wait for its renewal. It does nothing in a set
 * that is not shared. */
int shared_check_lease(const struct region_set *set, vv_error *err);
