/* A delta describes a blob as a run of pieces, each of which is either literal bytes or a range of
 * another blob, its base. Unlike a frame that was compressed against a dictionary, it can be
 * followed for just one range, and it can be moved to other bases without a new search. */
#pragma once

#include "base/codec.h"
#include "base/cursor.h"
#include "base/vec.h"

enum {
    /* A delta's level is above that of every delta that copies from it, and at most this. So no
     * chain is longer, and none is a loop. */
    DELTA_MAX_LEVEL = 32,
};

struct delta_piece {
    uint32_t at; /* Where it starts in the blob. */
    uint32_t len;
    uint32_t from;          /* Where it starts in the base, or in the literals. */
    struct varve_blob base; /* Zeroed for literal bytes. Its size is not kept. */
};

/* Start it zeroed but for the level. Running out of memory sticks, until delta_check. */
struct delta {
    uint32_t level;
    uint32_t size; /* Of the blob. */
    VEC(struct delta_piece) pieces;
    struct buf literals;
};

static inline bool delta_is_literal(const struct delta_piece *piece) {
    return piece->base.pack == 0;
}

/* For qsort and bsearch: by pack and record. */
int blob_compare(const void *left, const void *right);

void delta_free(struct delta *d); /* Leaves it zeroed. */
void delta_add_literal(struct delta *d, vv_slice bytes);
void delta_add_copy(struct delta *d, const struct varve_blob *base, uint32_t from, uint32_t len);
int delta_check(const struct delta *d, vv_error *err);

/* The index of the piece that has this byte of the blob. */
size_t delta_find_piece(const struct delta *d, uint32_t at);

/* *out borrows from `scratch`. It may be too long for a frame, which holds at most raw_size. */
int delta_pack(const struct delta *d, struct buf *scratch, struct packed *out, vv_error *err);

/* Fills an empty delta, which the caller frees in any case. */
int delta_unpack(const struct packed *payload, struct delta *out, vv_error *err);

/* ---- The head of a packed delta, which has its level and names its bases ---- */

vv_slice delta_head_in(vv_slice payload); /* Empty if it is malformed. */

struct delta_head {
    uint32_t level;
    struct varve_blob base; /* Set by delta_head_next. */
    uint32_t bases_left;
    struct cursor cursor;
};

/* An empty head has level 0 and no bases. */
struct delta_head delta_head_read(vv_slice head);
bool delta_head_next(struct delta_head *h);
