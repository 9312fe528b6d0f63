/* Chooses the bases of blobs that only history refers to, and makes their deltas.
 *
 * It knows nothing of files. A new version, however it was saved, is born at about the time that
 * the old one dies. So the candidates are the blobs whose births lie closest to a target's death,
 * and sketches of their content decide among those. */
#pragma once

#include "region/blob/packs.h"

/* Start it zeroed but for `packs`. Add all targets, and then all candidates. It keeps a bounded
 * number of each: the targets that died first, and the candidates that were born closest to them.
 */
struct delta_plan {
    struct packs *packs;
    VEC(struct planned_blob) blobs;
    size_t target_count; /* They come first in `blobs`, until the plan is carried out. */
    bool has_all_targets;
    bool is_partial;  /* Some targets had to be left for another plan. */
    int64_t farthest; /* Unless 0, a candidate at this distance or more would not be kept. */
};

void delta_plan_free(struct delta_plan *plan);

/* Each takes a put that refers to a blob. A target's blob must be whole. */
int delta_plan_add_target(struct delta_plan *plan, const struct varve_cell *put, vv_error *err);
int delta_plan_add_candidate(struct delta_plan *plan, const struct varve_cell *put, vv_error *err);

struct delta_hooks {
    void *context;
    int (*check_cancelled)(void *context, vv_error *err);
    /* Gets each target once, and its delta or NULL. The deltas may be stored in any order, and any
     * of them may be left out. */
    int (*on_target)(void *context, const struct varve_blob *target, const struct packed *delta,
                     vv_error *err);
};

/* `pack_ids` are all of the store's. Passes over damaged blobs. */
int delta_plan_carry_out(struct delta_plan *plan, const object_ids *pack_ids,
                         const struct delta_hooks *hooks, vv_error *err);
