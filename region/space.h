/* Works out how much of a store only its past needs, and how much nothing does. The rest of its
 * sorted files and packs is live, and that takes in all that living clones have inherited. Any
 * thread may ask, while the store is in use. */
#pragma once

#include "region/blob/packs.h"
#include "region/region_set.h"

struct space {
    uint64_t history_bytes; /* On the disk. A blob that the present has too is not counted. */
    uint64_t garbage_bytes; /* On the disk: what a collection frees under any policy. */
    /* Keys and values, uncompressed, with each blob as often as cells refer to it. */
    uint64_t live_logical_bytes;
    uint64_t history_logical_bytes;
    bool is_estimate;    /* Some history or garbage may have been taken for live. */
    bool has_met_damage; /* One reason for that: a sorted file could not be read. */
};

/* Enough to read about a million small cells. */
#define SPACE_USUAL_BUDGET (128 * VV_MIB)

/* Of history files it reads only the lists of blobs, unless they reach across a fork time. Live
 * files hold dead cells too, until they are compacted, so it reads those that may: always where
 * they are mostly references to blobs, and otherwise within the budget. Beyond that, and after
 * damage, the result is an estimate. */
int space_measure(struct region_set *set, struct packs *packs, uint64_t budget, struct space *out,
                  vv_error *err);
