/* A Bloom filter with ten bits a key, of which about one absent key in a hundred passes. */
#pragma once

#include "base/buf.h"

uint64_t bloom_hash(vv_slice key);

/* The hash of a column in a row, or with NULL of the row's range tombstones. */
uint64_t bloom_hash_within(uint64_t row_hash, const vv_slice *qualifier);

/* Replaces the content of *out. */
void bloom_build(const uint64_t *hashes, size_t count, struct buf *out);
bool bloom_may_contain(vv_slice filter, uint64_t hash);

struct bloom_filter {
    vv_slice bits;    /* Empty, it passes every key. */
    bool has_columns; /* It also has what bloom_hash_within gives. */
};

enum bloom_result {
    MAY_HAVE_IT,
    LACKS_COLUMN,
    LACKS_ROW,
};

/* What a filter says of a row, and of one of its columns unless that is NULL. */
enum bloom_result bloom_check(struct bloom_filter filter, uint64_t row_hash,
                              const vv_slice *column);
