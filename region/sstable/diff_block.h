/* Diff encoding of a data block, as in HBase: each cell is stored as its difference from the one
 * before. It needs FEATURE_DIFF_BLOCKS, and docs/format.md has the layout. In memory a block is
 * always plain. */
#pragma once

#include "base/codec.h"

enum {
    DIFF_BLOCK_MAX_BYTES = 4 << 20, /* When it is plain. */
};

/* Replaces *out with the payload for a plain block. That is compressed already. */
int diff_block_encode(vv_slice plain, int32_t compress_level, struct buf *out, vv_error *err);

bool diff_block_is(const struct packed *payload);

/* Fills an empty buffer with the plain block. */
int diff_block_decode(vv_slice payload, struct buf *plain, vv_error *err);
