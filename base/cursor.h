/* Decodes what buf.h encodes. A bad read sticks and yields empty values, so pull a record's fields
 * and check once before using any of them. */
#pragma once

#include "base/endian.h"
#include "base/slice.h"

struct cursor {
    vv_slice rest;
    bool bad;
};

static inline struct cursor cursor_over(vv_slice bytes) {
    return (struct cursor){.rest = bytes};
}

/* Whether there is more to read. */
static inline bool cursor_more(const struct cursor *c) {
    return !c->bad && c->rest.len > 0;
}

/* Whether every read was good and nothing is left over. */
static inline bool cursor_done(const struct cursor *c) {
    return !c->bad && c->rest.len == 0;
}

static inline vv_slice cursor_take(struct cursor *c, uint64_t len) {
    if (len > c->rest.len) c->bad = true;
    if (c->bad || len == 0) return SLICE_EMPTY;
    const vv_slice head = slice_of(c->rest.ptr, (size_t)len);
    c->rest = slice_of(head.ptr + head.len, c->rest.len - head.len);
    return head;
}

static inline uint8_t cursor_u8(struct cursor *c) {
    const vv_slice bytes = cursor_take(c, sizeof(uint8_t));
    return bytes.len ? bytes.ptr[0] : 0;
}

static inline uint32_t cursor_u32(struct cursor *c) {
    const vv_slice bytes = cursor_take(c, sizeof(uint32_t));
    return bytes.len ? load_u32(bytes.ptr) : 0;
}

static inline uint64_t cursor_u64(struct cursor *c) {
    const vv_slice bytes = cursor_take(c, sizeof(uint64_t));
    return bytes.len ? load_u64(bytes.ptr) : 0;
}

static inline uint64_t cursor_varint(struct cursor *c) {
    if (cursor_more(c) && c->rest.ptr[0] < 0x80) return cursor_u8(c);
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        const uint8_t byte = cursor_u8(c);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return c->bad ? 0 : value;
    }
    c->bad = true;
    return 0;
}

/* A varint that may be at most `max`. */
static inline uint32_t cursor_bounded(struct cursor *c, uint32_t max) {
    const uint64_t value = cursor_varint(c);
    if (value > max) c->bad = true;
    return c->bad ? 0 : (uint32_t)value;
}

static inline int64_t cursor_signed(struct cursor *c) {
    const uint64_t zigzag = cursor_varint(c);
    return (int64_t)(zigzag & 1 ? ~(zigzag >> 1) : zigzag >> 1);
}

static inline vv_slice cursor_sized(struct cursor *c) {
    return cursor_take(c, cursor_varint(c));
}
