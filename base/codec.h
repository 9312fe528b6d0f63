/* Compression. Any thread may call these; each keeps zstd's working memory until it ends. */
#pragma once

#include "base/buf.h"

enum codec { /* Stored. */
    CODEC_NONE = 0,
    CODEC_ZSTD = 1,
    CODEC_DELTA = 2, /* Only in a pack, and only region/blob/delta_chain.h can unpack it. */
};

struct packed {
    enum codec codec;
    uint32_t raw_size;
    vv_slice bytes;
};

static inline struct packed packed_as_is(vv_slice raw) {
    return (struct packed){CODEC_NONE, (uint32_t)raw.len, raw};
}

static inline bool packed_is_raw(const struct packed *packed) {
    return packed->codec == CODEC_NONE && packed->bytes.len == packed->raw_size;
}

/* The result borrows `scratch`, or `raw` itself if compressing is off or not worth it. */
int codec_pack(vv_slice raw, int32_t level, struct buf *scratch, struct packed *out, vv_error *err);

/* Writes exactly packed->raw_size bytes. */
int codec_unpack(const struct packed *packed, void *out, vv_error *err);
