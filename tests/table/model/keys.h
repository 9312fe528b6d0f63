/* Bytes for the model's numbered keys, chosen to be awkward: they share prefixes, are prefixes of
 * each other, and are full of NUL and 0xff. */
#pragma once

#include "base/slice.h"
#include "tests/support/rng.h"

enum {
    KEYS_EMPTY = 0, /* As the end of a range, it leaves that open. */
    KEYS_MAX_COUNT = 48,
    KEYS_MAX_LEN = 400,
};

/* Distinct and sorted. The first is empty. */
struct keys {
    uint32_t count;
    struct key {
        size_t len;
        uint8_t bytes[KEYS_MAX_LEN];
    } at[KEYS_MAX_COUNT];
};

void keys_generate(struct keys *keys, uint32_t count, struct rng *rng);
vv_slice keys_bytes(const struct keys *keys, uint32_t number);
uint32_t keys_number(const struct keys *keys, vv_slice bytes); /* Fails the test if unknown. */
bool keys_in_range(uint32_t number, uint32_t from, uint32_t to);
