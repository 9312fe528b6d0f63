/* Discards the past of chosen rows of a system table, at times that the caller says they have lost.
 * The present always stays, and so does what a clone has inherited. In a clone, only its own cells
 * are discarded.
 *
 * A discarded put keeps its key, and has a marker for its value. A scan of one time that wants that
 * value fails with -ENODATA, and a scan of history yields DISCARDED_BLOB. The families must keep
 * one version, the automatic one. One thread at a time may use a handle. */
#pragma once

#include "region/cell/discards.h"

struct discard_options {
    struct varve_table *table;
    uint64_t families;
    /* The cells go altogether, so that reads at lost times no longer find them. In a clone, rows
     * that it has inherited are passed over. */
    bool drops_cells;
    /* The lost times allow for snapshots, pins and the lock already, so only fork times are
     * spared. */
    bool is_exact;
};

struct discard;

int discard_open(struct varve *db, const struct discard_options *options, struct discard **out,
                 vv_error *err);
void discard_close(struct discard *d); /* Accepts NULL. Forgets what has not been applied. */

/* The lengths of values, before compression and deduplication. */
struct discard_sizes {
    uint64_t taken;
    uint64_t spared; /* They would be taken but for a snapshot, a clone, a pin or the lock. */
};

/* Reads the rows' history, and queues them if they have a cell to discard. Returns whether they
 * have, and adds to *sizes unless that is NULL. They come after all that are queued. */
int discard_add(struct discard *d, const struct discarded_rows *rows, struct discard_sizes *sizes,
                vv_error *err);

/* Whether the queue takes so much memory that it should be applied. */
bool discard_is_full(const struct discard *d);

/* Whether applying it would free enough for what it would have to write. */
bool discard_is_worthwhile(const struct discard *d);

/* Rewrites the sorted files that have the queued rows, durably, and empties the queue. The blobs
 * are then garbage, which the next collection frees. After a failure or a crash, some of the cells
 * may be discarded and others not. In a cluster, only the mount that has the lease can do this. */
int discard_apply(struct discard *d, vv_error *err);

/* ---- Dry runs. A `policy` stands in for the store's, and may be NULL. ---- */

struct rules;

/* What the retention rules would be after thinning now. Give them to rules_release. */
int discard_plan_rules(struct varve *db, const struct varve_retention *policy, struct rules **out,
                       vv_error *err);

/* Empties the queue, and adds to *bytes about how much more a collection would have freed on the
 * disk if it had been applied. */
int discard_estimate(struct discard *d, const struct varve_retention *policy, uint64_t *bytes,
                     vv_error *err);
