/* AES-256-GCM and keyed hashes, from OpenSSL. Any thread may call anything. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

enum {
    KEY_BYTES = 32,
    CIPHER_TAG_BYTES = 16,
};

struct cipher_key {
    uint8_t bytes[KEY_BYTES];
};

/* HMAC-SHA-256: a keyed hash, which serves as a key too. */
int cipher_derive(const struct cipher_key *key, vv_slice bytes, struct cipher_key *out,
                  vv_error *err);

/* scrypt with N = 2^cost, r = 8 and p = 1, which takes 2^cost KiB of memory. */
int cipher_stretch(vv_slice secret, vv_slice salt, uint32_t cost, struct cipher_key *out,
                   vv_error *err);

/* The key, nonce and associated data of a message. No two messages may share both key and
 * position. */
struct binding {
    const struct cipher_key *key;
    uint64_t position;
    vv_slice context;
};

/* Writes as many bytes as `plain` has, and then the tag. False if there is no memory. */
bool cipher_seal(const struct binding *to, vv_slice plain, uint8_t *out);

/* Decrypts in place `len` bytes, which the tag follows. False if they are not authentic. */
bool cipher_open(const struct binding *to, uint8_t *bytes, size_t len);

void cipher_key_wipe(struct cipher_key *key);
