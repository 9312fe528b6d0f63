/* Applies retention, finishes erasures, and gives the space back. */
#ifndef VARVE_TABLE_GC_H
#define VARVE_TABLE_GC_H

#include "base/error.h"
#include "region/blob/mark_bitmap.h"

/* Removes the times that the policies no longer keep. Returns whether there were any. */
int gc_thin(struct varve *db, vv_error *err);

/* As varve_gc, but rewrites only where much is gained. */
int gc_collect_cheaply(struct varve *db, vv_error *err);

/* As varve_erase, but also from the filesystem's tables. The second checks one of its places. */
int gc_erase(struct varve *db, const struct varve_erasure *targets, size_t count, vv_error *err);
int gc_check_erasure(const struct varve *db, const struct varve_erasure *target, vv_error *err);

/* Tells the user how far an erasure came. Unless it is done, `err` has the cause. `damage` is what
 * it passed over, or has the code 0. */
int gc_erasure_outcome(bool is_done, const vv_error *damage, vv_error *err);

/* ---- Freeing the blobs that no cell refers to ---- */

/* A pack is rewritten if at least one part in this many of it is garbage. */
enum sweep_effort {
    SWEEP_CHEAP = 4,
    SWEEP_THOROUGH = 32,
    SWEEP_ALL = INT32_MAX,
};

int sweep_blobs(struct varve *db, enum sweep_effort effort, vv_error *err);

/* For a pack whose needed records are marked: whether to rewrite it, and a record_filter. */
int sweep_is_worthwhile(struct varve *db, const struct marked_pack *p, enum sweep_effort effort,
                        vv_error *err);
bool sweep_is_needed(const void *marked_pack, uint32_t record);

#endif
