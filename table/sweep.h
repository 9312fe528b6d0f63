/* Frees the blobs that no cell refers to, by mark and sweep. */
#pragma once

#include "region/blob/mark_bitmap.h"

/* A pack is rewritten if at least one part in this many of it is garbage. */
enum sweep_effort {
    SWEEP_CHEAP = 4,
    SWEEP_THOROUGH = 32,
    SWEEP_ALL = INT32_MAX,
};

/* A sweep goes on past a pack that is damaged, or whose copy does not fit on the disk. */
struct sweep {
    enum sweep_effort effort;
    bool (*is_cancelled)(void *context);
    void *context;
    object_ids pack_ids; /* All of the store's: any may have a delta. */
    bool has_re_encoded; /* It has moved some delta off its base. */
    vv_error skipped;    /* Why it has passed over a pack. Its code is 0 until then. */
};

/* Returns 0 for a failure that concerns only one pack, which it notes in `skipped`. */
int sweep_skip(struct sweep *s, const vv_error *err);
int sweep_check_cancelled(const struct sweep *s, vv_error *err);

/* Returns whether a pack of `db`, whose needed records are marked, is worth rewriting. */
int sweep_is_worthwhile(struct sweep *s, struct varve *db, const struct mark_bitmap *marks,
                        const struct marked_pack *p, vv_error *err);
/* Drops the unmarked records of these packs, once no other record needs them as a base. */
int sweep_packs(struct sweep *s, struct varve *db, const struct mark_bitmap *sweep_set,
                vv_error *err);
/* The whole sweep, for a store that no other process shares. */
int sweep_local_store(struct varve *db, enum sweep_effort effort, vv_error *err);
