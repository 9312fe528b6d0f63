/* All of a key's bits lie in one cache line: the hash's high half picks the line, and its low half
 * steps through the bits. */
#include "region/sstable/bloom.h"

#include <xxhash.h>

enum {
    BITS_PER_KEY = 10,
    PROBES = 6,
    LINE_BYTES = 64,
    LINE_BITS_LOG2 = 9,
};

#define GOLDEN_RATIO UINT32_C(0x9e3779b9)

uint64_t bloom_hash(vv_slice key) {
    return XXH3_64bits(key.ptr, key.len);
}

uint64_t bloom_hash_within(uint64_t row_hash, const vv_slice *qualifier) {
    return qualifier ? XXH3_64bits_withSeed(qualifier->ptr, qualifier->len, row_hash) : ~row_hash;
}

static size_t bit_of(uint64_t hash, size_t filter_len, uint32_t *probe) {
    const size_t line = (size_t)((hash >> 32) * (filter_len / LINE_BYTES) >> 32);
    *probe *= GOLDEN_RATIO;
    return line * LINE_BYTES * 8 + (*probe >> (32 - LINE_BITS_LOG2));
}

void bloom_build(const uint64_t *hashes, size_t count, struct buf *out) {
    const size_t len = (count * BITS_PER_KEY / 8 / LINE_BYTES + 1) * LINE_BYTES;
    buf_clear(out);
    uint8_t *const filter = buf_extend(out, len);
    if (!filter) return;
    memset(filter, 0, len);
    for (size_t i = 0; i < count; i++) {
        uint32_t probe = (uint32_t)hashes[i];
        for (int n = 0; n < PROBES; n++) {
            const size_t bit = bit_of(hashes[i], len, &probe);
            filter[bit / 8] |= (uint8_t)(1U << bit % 8);
        }
    }
}

bool bloom_may_contain(vv_slice filter, uint64_t hash) {
    if (filter.len < LINE_BYTES) return true;
    uint32_t probe = (uint32_t)hash;
    for (int n = 0; n < PROBES; n++) {
        const size_t bit = bit_of(hash, filter.len, &probe);
        if (!(filter.ptr[bit / 8] & 1U << bit % 8)) return false;
    }
    return true;
}

enum bloom_result bloom_check(struct bloom_filter filter, uint64_t row_hash,
                              const vv_slice *column) {
    if (!bloom_may_contain(filter.bits, row_hash)) return LACKS_ROW;
    const bool lacks_column =
        column && filter.has_columns &&
        !bloom_may_contain(filter.bits, bloom_hash_within(row_hash, column)) &&
        !bloom_may_contain(filter.bits, bloom_hash_within(row_hash, NULL));
    return lacks_column ? LACKS_COLUMN : MAY_HAVE_IT;
}
