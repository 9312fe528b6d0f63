/* Finds what two blobs have in common, at whatever offsets. */
#pragma once

#include "region/blob/delta.h"

/* Fills an empty delta with the pieces of `d`, but with copies in place of the literal bytes that
 * the base has too. A copy is at least `min_len` long, unless it reaches an end of the base. */
int delta_match(const struct delta *d, const struct varve_blob *base, vv_slice base_bytes,
                size_t min_len, struct delta *out, vv_error *err);

/* ---- Sketches, which tell the blobs that are worth matching ----
 *
 * An anchor is a place that is chosen by the few bytes before it, so it moves with them. */

struct anchor {
    uint32_t at;
    uint32_t hash;
};

typedef VEC(struct anchor) anchor_list;

enum {
    SKETCH_HASHES = 16,
};

/* Replaces the list's content. False if there is no memory. */
bool anchors_find(vv_slice bytes, anchor_list *out);

/* Picks hashes from all over a blob, and returns how many. They include the first and the last,
 * since those may be all that a shifted blob shares with it. */
size_t anchors_sketch(const anchor_list *anchors, uint32_t out[SKETCH_HASHES]);
