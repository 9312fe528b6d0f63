#include "tests/table/model/keys.h"

#include "tests/support/test.h"

vv_slice keys_bytes(const struct keys *keys, uint32_t number) {
    VV_ASSERT(number < keys->count);
    return slice_of(keys->at[number].bytes, keys->at[number].len);
}

static uint32_t first_at_least(const struct keys *keys, vv_slice bytes) {
    uint32_t number = 0;
    while (number < keys->count && slice_compare(keys_bytes(keys, number), bytes) < 0) number++;
    return number;
}

static bool is_key(const struct keys *keys, uint32_t number, vv_slice bytes) {
    return number < keys->count && slice_equal(keys_bytes(keys, number), bytes);
}

uint32_t keys_number(const struct keys *keys, vv_slice bytes) {
    const uint32_t number = first_at_least(keys, bytes);
    if (!is_key(keys, number, bytes)) test_fail("read a key of %zu bytes, never put", bytes.len);
    return number;
}

bool keys_in_range(uint32_t number, uint32_t from, uint32_t to) {
    return number >= from && (to == KEYS_EMPTY || number < to);
}

static struct key extended(struct key key, struct rng *rng) {
    static const uint8_t alphabet[] = {0x00, 0x00, 0x01, 'a', 'b', 0x7f, 0x80, 0xfe, 0xff, 0xff};
    static const uint32_t lengths[] = {1, 1, 1, 1, 1, 1, 2, 3, 7, 8, 16, 130};
    for (uint32_t more = RNG_PICK(rng, lengths); more > 0 && key.len < KEYS_MAX_LEN; more--)
        key.bytes[key.len++] = RNG_PICK(rng, alphabet);
    return key;
}

void keys_generate(struct keys *keys, uint32_t count, struct rng *rng) {
    VV_ASSERT(count <= KEYS_MAX_COUNT);
    *keys = (struct keys){.count = 1};
    while (keys->count < count) {
        const uint32_t parent = rng_one_in(rng, 5) ? KEYS_EMPTY : rng_below(rng, keys->count);
        const struct key key = extended(keys->at[parent], rng);
        const uint32_t place = first_at_least(keys, slice_of(key.bytes, key.len));
        if (is_key(keys, place, slice_of(key.bytes, key.len))) continue;
        memmove(&keys->at[place + 1], &keys->at[place], (keys->count - place) * sizeof key);
        keys->at[place] = key;
        keys->count++;
    }
}
