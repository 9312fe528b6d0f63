/* Frees the blobs that no cell refers to. The caller holds gc_mu. */
#ifndef VARVE_TABLE_SWEEP_H
#define VARVE_TABLE_SWEEP_H

#include "region/blob/mark_bitmap.h"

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
