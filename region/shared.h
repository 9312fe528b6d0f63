/* A shared set is the region set of a cluster's process, whose store other processes write too. It
 * knows every table and boundary, but loads only the regions that it owns. The others are remote,
 * and reading or writing one is -EREMOTE. Any thread may call anything. */
#pragma once

#include "region/cell/readable_times.h"
#include "region/changed_seconds.h"
#include "region/region_set.h"

/* Which node has a region, and the times that its last owner had reached. */
struct ownership {
    uint64_t region; /* First, so that these compare as ids. */
    uint64_t node;   /* 0 for nobody. */
    int64_t last_commit;
    int64_t lower_bound; /* No read has been served beyond it. */
};

typedef VEC(struct ownership) ownership_list; /* In order of region. */

/* The region's record, which is all zeros but for its id if it has none. */
struct ownership ownership_among(const ownership_list *owners, uint64_t region);

/* What the set asks of the cluster. Any thread may call these, with any of the set's locks. */
struct sharing {
    void *context;
    /* The node whose regions and log the set has. With 0 it has neither, as in a client. */
    uint64_t node;
    bool is_joining; /* Its log is yet to be made. */
    /* It also takes the regions of no node, such as those that a repair has made. */
    bool owns_unassigned;
    /* A mount's commits return before they are synced, and in a cluster they would be lost with the
     * process. With this set they wait for the sync, as long as they come slowly enough for that to
     * cost little. */
    bool syncs_light_work;

    int (*read_owners)(void *context, ownership_list *out, vv_error *err); /* In order. */
    int (*write_owners)(void *context, const struct ownership *records, size_t count,
                        vv_error *err);
    int (*take_catalog_lock)(void *context, vv_error *err);
    void (*release_catalog_lock)(void *context);
    /* Makes changed seconds known to all, durably. */
    int (*publish_seconds)(void *context, const time_list *seconds, vv_error *err);

    /* The rest may be NULL. */
    int (*check_lease)(void *context, vv_error *err); /* Before each commit and read. */
    int (*visit_seconds)(void *context, int64_t from, second_visitor *visit, void *visit_context,
                         vv_error *err); /* As changes_visit, of the whole cluster. */
    int (*replay_note)(void *context, vv_slice note, int64_t time, vv_error *err);
    /* The log is about to drop the records up to that time. */
    int (*keep_notes)(void *context, int64_t flushed, vv_error *err);
};

/* ---- Following what other processes have done ---- */

enum refresh_part {
    REFRESH_TABLES = 1,
    REFRESH_REGIONS = 2, /* Implies the tables. Loads the regions that have become the set's. */
    REFRESH_RULES = 4,   /* And the erasures. */
    REFRESH_ALL = 7,
};

int shared_refresh(struct region_set *set, unsigned parts, vv_error *err);

/* -EBADMSG if the last refresh had to leave out a region of the set's own. */
int shared_check_loaded(struct region_set *set, vv_error *err);

/* Raises the set's clock and last commit to that of a commit on another node. */
void shared_advance(struct region_set *set, int64_t last_commit);

struct clock *shared_clock(struct region_set *set);
uint64_t shared_catalog_region(struct region_set *set);

/* Rows that one node has. */
struct owned_rows {
    uint64_t owner;
    struct buf from_row;
    struct buf end_row; /* Empty is open. */
};

/* The node that has a row, as far as the last refresh knows, or 0. */
uint64_t shared_owner_of(struct varve_table *table, vv_slice row);

/* Finds the longest first part of a range, or with `at_end` the last part, whose rows all have one
 * owner. `out` starts zeroed, and may be reused. */
int shared_find_span(struct varve_table *table, vv_slice from_row, vv_slice end_row, bool at_end,
                     struct owned_rows *out, vv_error *err);
void owned_rows_free(struct owned_rows *span);

/* -EREMOTE unless the set has every row of the range. */
int shared_check_range(struct varve_table *table, vv_slice from_row, vv_slice end_row,
                       vv_error *err);

/* Visits every region, remote or not, but the catalog's. A non-zero result ends the visit. */
typedef int ownership_visitor(void *context, const struct varve_table *table, uint64_t region,
                              vv_slice from_row, uint64_t owner);
int shared_visit_regions(struct region_set *set, ownership_visitor *visit, void *context);

/* ---- Changing what all share, with the catalog lock, and after a refresh under it ---- */

/* Merges the catalog's files if there are many. A failure costs only time. */
void shared_compact_catalog(struct region_set *set);

/* Both take the rules over and store them. The second keeps the pinned times and the clones' fork
 * times, and returns whether any time was removed. */
struct rules;
int shared_save_rules(struct region_set *set, struct rules *next, vv_error *err);
int shared_save_thinned(struct region_set *set, struct rules *next, const time_list *pinned,
                        vv_error *err);

/* Stores what the clock has seen of time passing, for whoever applies retention next. */
int shared_save_clock(struct region_set *set, vv_error *err);

/* ---- Serving ---- */

/* Waits for a pause or a prepared batch to end. Returns a time at or before which no commit will
 * come any more. */
int64_t shared_barrier(struct region_set *set);

/* Between these two, nothing commits and no later time is read. Call both on one thread. */
void shared_pause(struct region_set *set);
void shared_resume(struct region_set *set);

/* Waits for the flushes and compactions under way, and lets go of other nodes' files, which may
 * have cells that were erased. Returns how many obsolete files are still being read. */
uint32_t shared_await_maintenance(struct region_set *set);

/* Flushes, and gives these regions to another node, or with NULL all that the set has. Any that are
 * not the set's are passed over. */
int shared_hand_over(struct region_set *set, const uint64_t *regions, size_t count,
                     uint64_t successor, vv_error *err);

/* ---- Batches across sets ---- */

/* The prepare phase, called from a commit hook's `seal`. Durably logs a batch that is yet to be
 * decided, and gives the earliest commit time that it can have. */
int shared_prepare_locked(struct region_set *set, vv_slice note, vv_slice batch, int64_t *time,
                          vv_error *err);

/* Returns whether the log ended with such a batch when the set was opened, and its note. */
bool shared_find_prepared(struct region_set *set, vv_slice *note);

/* Commits that batch, with another note. Call it before any other commit or flush. */
int shared_commit_prepared(struct region_set *set, int64_t time, vv_slice note, vv_error *err);
