/* Tells which of many blobs is most like another one. The caller numbers them. */
#pragma once

#include "region/blob/delta_match.h"

/* Start it zeroed. Add every blob, finish, and then find. */
struct sketch_index {
    VEC(uint64_t) entries; /* A hash in the high half, and a blob's number in the low one. */
    uint32_t *buckets;     /* Where the entries with each prefix of a hash start. */
    unsigned bucket_bits;
    VEC(uint64_t) votes;
};

void sketch_index_free(struct sketch_index *index);
int sketch_index_add(struct sketch_index *index, uint32_t number, const anchor_list *anchors,
                     vv_error *err);
int sketch_index_finish(struct sketch_index *index, vv_error *err);

/* Returns whether a blob numbered `least` or more shares any of these anchors. Of those that share
 * about as many as the best, it gives the lowest number. */
int sketch_index_find(struct sketch_index *index, const anchor_list *anchors, uint32_t least,
                      uint32_t *out, vv_error *err);
