/* A log record as a frame. docs/format.md has the layout. */
#pragma once

#include "base/env/clock.h"
#include "base/frame.h"
#include "wal/wal.h"

enum {
    RECORD_TYPE_MARK = 0 /* Says how far the log is synced, and nothing else. */
};

struct record_header {
    uint64_t epoch;
    uint64_t synced; /* The segment's records below this offset were durable before this one. */
};

/* The frame borrows from `scratch`, which the caller must check for a lack of memory. */
static inline struct frame record_encode(const struct wal_record *record,
                                         struct record_header header, struct buf *scratch) {
    buf_clear(scratch);
    buf_put_varint(scratch, header.epoch);
    buf_put_varint(scratch, header.synced);
    buf_put_u64(scratch, (uint64_t)record->time);
    buf_put(scratch, record->body);
    return (struct frame){record->type, packed_as_is(buf_slice(scratch))};
}

static inline bool record_decode(const struct frame *frame, struct wal_record *record,
                                 struct record_header *header) {
    struct cursor c = cursor_over(frame->payload.bytes);
    header->epoch = cursor_varint(&c);
    header->synced = cursor_varint(&c);
    record->type = (uint8_t)frame->tag;
    record->time = clock_time_get(&c);
    record->body = c.rest;
    return !c.bad && frame->tag <= UINT8_MAX && frame->payload.codec == CODEC_NONE;
}
