/* The bytes of an object: a header, then checksummed frames. docs/format.md has the layout. */
#pragma once

#include "base/cipher.h"
#include "base/codec.h"

enum format { /* Stored. */
    FORMAT_ORIGINAL = 1,
    FORMAT_WITH_FEATURES = 2,   /* Only of a root. Additions are then told by base/features.h. */
    FORMAT_WITH_ROW_RANGES = 2, /* Only of a pending erasure. */
    FORMAT_NEWEST = FORMAT_WITH_FEATURES,
};

enum {
    HEADER_BYTES = 64,
    HEADER_MAGIC_BYTES = 8,
    HEADER_SALT_BYTES = 32,
    FRAME_HEAD_BYTES = 16,
    FRAME_OVERHEAD = FRAME_HEAD_BYTES + 8,
    FRAME_MAX_OVERHEAD = FRAME_OVERHEAD + CIPHER_TAG_BYTES, /* When it is encrypted. */
    FRAME_MAX_TAG = (1 << 24) - 1,
    FRAME_MAX_PAYLOAD = 1 << 30,
};

/* Comes from an object's header, and binds its frames to it. */
struct frame_key {
    uint64_t seed;
    bool is_encrypted;
    struct cipher_key cipher_key;
};

struct frame {
    uint32_t tag; /* What it means is up to the kind of object. */
    struct packed payload;
};

/* Whose header it is. */
struct header {
    const char *magic;
    uint64_t id;
    const struct cipher_key *data_key; /* NULL for an object that is not encrypted. */
    uint32_t format;                   /* To write; or, in a check, the newest to accept. */
};

struct frame_key header_put(struct buf *out, const struct header *header,
                            const uint8_t salt[HEADER_SALT_BYTES]);

/* -EMEDIUMTYPE for another magic number, -EPROTONOSUPPORT for an unknown format or cipher, and
 * -ENOKEY if it is encrypted but there is no key. */
int header_check(vv_slice bytes, const struct header *wanted, struct frame_key *key, vv_error *err);

/* Puts one wrong byte right, if the checksum tells which. */
void header_repair(uint8_t bytes[HEADER_BYTES]);

/* A frame is valid only in the object, and at the offset, that it was encoded for. */
void frame_put(struct buf *out, const struct frame_key *key, uint64_t offset,
               const struct frame *frame);

/* The size of the whole frame that starts with these bytes, or 0 if none does. */
uint32_t frame_size(const struct frame_key *key, uint64_t offset,
                    const uint8_t head[FRAME_HEAD_BYTES]);

/* Whether the bytes are exactly one sound frame. Decrypts them in place; *out borrows from them. */
bool frame_check(const struct frame_key *key, uint64_t offset, uint8_t *bytes, size_t len,
                 struct frame *out);
