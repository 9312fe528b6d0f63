#include "region/sstable/block.h"
#include "region/sstable/diff_block.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

enum {
    MAX_FIELD = 40
};

struct field {
    uint8_t bytes[MAX_FIELD];
    size_t len;
};

/* Leaves it alone, or keeps any prefix and adds any number of bytes, which may be the same ones. */
static vv_slice change(struct rng *rng, struct field *f) {
    if (rng_one_in(rng, 2)) return slice_of(f->bytes, f->len);
    size_t at = rng_below(rng, f->len + 1);
    f->len = rng_one_in(rng, 3) ? at : rng_between(rng, (uint32_t)at, MAX_FIELD);
    for (; at < f->len; at++) f->bytes[at] = (uint8_t)rng_below(rng, 3);
    return slice_of(f->bytes, f->len);
}

static struct buf random_block(struct rng *rng, uint32_t cells) {
    static const int64_t units_ns[] = {1, VV_NS_PER_MS, VV_NS_PER_S};
    static const int64_t versions[] = {INT64_MIN, -1, 0, 1700000000000, INT64_MAX};
    static const int64_t births[] = {0, 1, 5, 1700000000000000000, INT64_MAX - 20};
    const int64_t unit_ns = RNG_PICK(rng, units_ns);
    struct field fields[3] = {0};
    struct buf plain = {0};
    for (uint32_t i = 0; i < cells; i++) {
        struct cell cell = {.kind = (enum cell_kind)rng_below(rng, CELL_BLOB + 1)};
        cell.row = change(rng, &fields[0]);
        cell.qualifier = change(rng, &fields[1]);
        cell.value = change(rng, &fields[2]);
        cell.version = RNG_PICK(rng, versions);
        cell.born = RNG_PICK(rng, births);
        cell.died = rng_one_in(rng, 4) ? CELL_ALIVE : cell.born + rng_between(rng, 1, 9);
        block_put_cell(&plain, &cell, unit_ns);
    }
    return plain;
}

static int decode(vv_slice payload, vv_slice wanted) {
    struct buf plain = {0};
    const int status = diff_block_decode(payload, &plain, &test_error);
    const bool is_equal = slice_equal(buf_slice(&plain), wanted);
    buf_free(&plain);
    return status < 0 ? status : is_equal;
}

static void test_diff_block_gives_back_the_very_bytes_of_any_block(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    struct buf encoded = {0};
    for (int round = 0; round < 2000; round++) {
        struct buf plain = random_block(&rng, rng_between(&rng, 1, 100));
        const struct packed as_plain = packed_as_is(buf_slice(&plain));
        assert_ok(diff_block_encode(buf_slice(&plain), 1, &encoded, &test_error));
        const struct packed as_diff = packed_as_is(buf_slice(&encoded));
        assert_true(diff_block_is(&as_diff) && !diff_block_is(&as_plain));
        assert_int_equal(decode(as_diff.bytes, as_plain.bytes), 1);
        buf_free(&plain);
    }
    buf_free(&encoded);
}

/* A frame's checksum catches damage first, so these stand for a store that was made up. */
static void test_diff_block_that_is_malformed_is_refused_or_harmless(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    struct buf plain = random_block(&rng, 20);
    struct buf encoded = {0};
    assert_ok(diff_block_encode(buf_slice(&plain), VARVE_NO_COMPRESSION, &encoded, &test_error));
    for (size_t at = 1; at < encoded.len; at++) {
        assert_int_equal(decode(slice_of(encoded.ptr, at), buf_slice(&plain)), -EBADMSG);
        for (unsigned bit = 0; bit < 8; bit++) {
            encoded.ptr[at] ^= (uint8_t)(1U << bit);
            const int status = decode(buf_slice(&encoded), buf_slice(&plain));
            assert_true(status >= 0 || status == -EBADMSG);
            encoded.ptr[at] ^= (uint8_t)(1U << bit);
        }
    }
    buf_free(&plain);
    buf_free(&encoded);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_diff_block_gives_back_the_very_bytes_of_any_block),
        cmocka_unit_test(test_diff_block_that_is_malformed_is_refused_or_harmless),
    };
    return RUN_TESTS(tests);
}
