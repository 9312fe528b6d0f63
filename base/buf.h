/* A growing byte buffer, and the writing half of every encoding; cursor.h is the reading half.
 * Start it zeroed. Running out of memory sticks, so write a whole record and check once. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct buf {
    uint8_t *ptr;
    size_t len;
    size_t capacity;
    bool failed;
};

void buf_free(struct buf *b); /* Leaves it zeroed. */

/* Adds `len` bytes for the caller to fill, or returns NULL. */
uint8_t *buf_extend(struct buf *b, size_t len);

void buf_put(struct buf *b, vv_slice bytes);
void buf_put_u8(struct buf *b, uint8_t value);
void buf_put_u32(struct buf *b, uint32_t value); /* Big-endian, so that keys sort by number. */
void buf_put_u64(struct buf *b, uint64_t value);
void buf_put_varint(struct buf *b, uint64_t value);
void buf_put_signed(struct buf *b, int64_t value); /* A zigzag varint. */
void buf_put_sized(struct buf *b, vv_slice bytes); /* A varint length, then the bytes. */

static inline void buf_clear(struct buf *b) {
    b->len = 0;
    b->failed = false;
}

/* Replaces the content. `bytes` must not point into the buffer. */
static inline void buf_set(struct buf *b, vv_slice bytes) {
    buf_clear(b);
    buf_put(b, bytes);
}

static inline vv_slice buf_slice(const struct buf *b) {
    return slice_of(b->ptr, b->len);
}

/* Replaces the content if the bytes sort after it. */
static inline void buf_raise(struct buf *b, vv_slice bytes) {
    if (!b->failed && slice_compare(bytes, buf_slice(b)) > 0) buf_set(b, bytes);
}

static inline int buf_check(const struct buf *b, vv_error *err) {
    return b->failed ? vv_fail_memory(err) : 0;
}
