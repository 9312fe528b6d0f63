#include "base/frame.h"

#include <xxhash.h>

#include "base/cursor.h"

enum cipher { /* Stored. */
    CIPHER_NONE = 0,
    CIPHER_AES_256_GCM = 1,
};

enum {
    HEADER_CHECKED_BYTES = HEADER_BYTES - sizeof(uint64_t),
    HEAD_CHECKED_BYTES = FRAME_HEAD_BYTES - sizeof(uint32_t),
    CODEC_BITS = 8,
};

/* The salt gives each object a key of its own, so an offset is a nonce that is never used again. */
static int make_key(const struct header *header, const uint8_t *bytes, struct frame_key *key,
                    vv_error *err) {
    const vv_slice checked = slice_of(bytes, HEADER_CHECKED_BYTES);
    *key = (struct frame_key){.seed = XXH3_64bits(checked.ptr, checked.len),
                              .is_encrypted = header->data_key != NULL};
    return header->data_key ? cipher_derive(header->data_key, checked, &key->cipher_key, err) : 0;
}

struct frame_key header_put(struct buf *out, const struct header *header,
                            const uint8_t salt[HEADER_SALT_BYTES]) {
    const size_t start = out->len;
    buf_put(out, slice_of(header->magic, HEADER_MAGIC_BYTES));
    buf_put_u32(out, header->format);
    buf_put_u32(out, header->data_key ? CIPHER_AES_256_GCM : CIPHER_NONE);
    buf_put_u64(out, header->id);
    buf_put(out, slice_of(salt, HEADER_SALT_BYTES));
    struct frame_key key = {0};
    vv_error err;
    out->failed = out->failed || make_key(header, out->ptr + start, &key, &err) < 0;
    buf_put_u64(out, key.seed);
    return key;
}

int header_check(vv_slice bytes, const struct header *wanted, struct frame_key *key,
                 vv_error *err) {
    struct cursor c = cursor_over(bytes);
    if (!slice_equal(cursor_take(&c, HEADER_MAGIC_BYTES),
                     slice_of(wanted->magic, HEADER_MAGIC_BYTES)))
        return vv_fail(err, -EMEDIUMTYPE, "wrong magic number");
    /* Before the checksum, which another format may compute differently. */
    const uint32_t format = cursor_u32(&c);
    if (!c.bad && (format < FORMAT_ORIGINAL || format > wanted->format))
        return vv_fail(err, -EPROTONOSUPPORT,
                       "has format %u, but this varve reads up to format %u; use a newer varve",
                       format, wanted->format);
    const uint32_t cipher = cursor_u32(&c);
    const uint64_t stored_id = cursor_u64(&c);
    (void)cursor_take(&c, HEADER_SALT_BYTES);
    const uint64_t sum = cursor_u64(&c);
    if (c.bad || sum != XXH3_64bits(bytes.ptr, HEADER_CHECKED_BYTES))
        return vv_fail(err, -EBADMSG, "bad checksum in the header");
    if (cipher > CIPHER_AES_256_GCM)
        return vv_fail(err, -EPROTONOSUPPORT, "has the unknown cipher %u", cipher);
    if (stored_id != wanted->id) return vv_fail(err, -EBADMSG, "holds another file's content");
    if (cipher != CIPHER_NONE && !wanted->data_key)
        return vv_fail(err, -ENOKEY, "is encrypted, but the store has lost both its .key files");
    if (cipher == CIPHER_NONE && wanted->data_key)
        return vv_fail(err, -EBADMSG, "is not encrypted, though the store is");
    return make_key(wanted, bytes.ptr, key, err);
}

static bool is_sound_header(const uint8_t bytes[HEADER_BYTES]) {
    return load_u64(bytes + HEADER_CHECKED_BYTES) == XXH3_64bits(bytes, HEADER_CHECKED_BYTES);
}

void header_repair(uint8_t bytes[HEADER_BYTES]) {
    /* A byte that is not the wrong one comes round to what it was. */
    for (size_t at = 0; at < HEADER_BYTES; at++)
        for (unsigned tries = 0; tries <= UINT8_MAX; tries++, bytes[at]++)
            if (is_sound_header(bytes)) return;
}

static uint64_t checksum(const struct frame_key *key, uint64_t offset, const uint8_t *bytes,
                         size_t len) {
    return XXH3_64bits_withSeed(bytes, len, key->seed + offset);
}

static uint32_t tag_bytes(const struct frame_key *key) {
    return key->is_encrypted ? CIPHER_TAG_BYTES : 0;
}

static struct binding binding_of(const struct frame_key *key, uint64_t offset,
                                 const uint8_t *head) {
    return (struct binding){&key->cipher_key, offset, slice_of(head, HEAD_CHECKED_BYTES)};
}

void frame_put(struct buf *out, const struct frame_key *key, uint64_t offset,
               const struct frame *frame) {
    const vv_slice payload = frame->payload.bytes;
    VV_ASSERT(frame->tag <= FRAME_MAX_TAG && frame->payload.raw_size <= FRAME_MAX_PAYLOAD);
    uint8_t *const head = buf_extend(out, FRAME_OVERHEAD + payload.len + tag_bytes(key));
    if (!head) return;
    store_u32(head, (uint32_t)payload.len);
    store_u32(head + 4, frame->payload.raw_size);
    store_u32(head + 8, frame->tag << CODEC_BITS | (uint32_t)frame->payload.codec);
    store_u32(head + HEAD_CHECKED_BYTES, (uint32_t)checksum(key, offset, head, HEAD_CHECKED_BYTES));
    uint8_t *end = head + FRAME_HEAD_BYTES;
    if (key->is_encrypted) {
        const struct binding binding = binding_of(key, offset, head);
        out->failed = !cipher_seal(&binding, payload, end);
        end += payload.len + CIPHER_TAG_BYTES;
    } else {
        (void)slice_copy_to(&end, payload);
    }
    store_u64(end, checksum(key, offset, head, (size_t)(end - head)));
}

uint32_t frame_size(const struct frame_key *key, uint64_t offset,
                    const uint8_t head[FRAME_HEAD_BYTES]) {
    const uint32_t stored_size = load_u32(head);
    const uint32_t raw_size = load_u32(head + 4);
    if (raw_size > FRAME_MAX_PAYLOAD || stored_size > raw_size) return 0;
    const uint32_t sum = (uint32_t)checksum(key, offset, head, HEAD_CHECKED_BYTES);
    return sum == load_u32(head + HEAD_CHECKED_BYTES)
               ? FRAME_OVERHEAD + stored_size + tag_bytes(key)
               : 0;
}

bool frame_check(const struct frame_key *key, uint64_t offset, uint8_t *bytes, size_t len,
                 struct frame *out) {
    if (len < FRAME_OVERHEAD || frame_size(key, offset, bytes) != len) return false;
    const size_t checked = len - sizeof(uint64_t);
    if (load_u64(bytes + checked) != checksum(key, offset, bytes, checked)) return false;
    const uint32_t stored_size = load_u32(bytes);
    const struct binding binding = binding_of(key, offset, bytes);
    if (key->is_encrypted && !cipher_open(&binding, bytes + FRAME_HEAD_BYTES, stored_size))
        return false;
    const uint32_t tag_and_codec = load_u32(bytes + 8);
    out->tag = tag_and_codec >> CODEC_BITS;
    out->payload.codec = (enum codec)(tag_and_codec & UINT8_MAX);
    out->payload.raw_size = load_u32(bytes + 4);
    out->payload.bytes = slice_of(bytes + FRAME_HEAD_BYTES, stored_size);
    return true;
}
