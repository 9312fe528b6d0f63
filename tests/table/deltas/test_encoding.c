/* One delta by itself: matching, packing and unpacking. */
#include "region/blob/delta_match.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

static const struct varve_blob base_name = {.pack = 7, .record = 3};

/* With few letters, it repeats itself as text does. */
static void put_letters(struct rng *rng, struct buf *out, size_t count, uint32_t letters) {
    for (size_t i = 0; i < count; i++) buf_put_u8(out, (uint8_t)rng_below(rng, letters));
}

static void make_pair(struct rng *rng, struct buf *base, struct buf *target) {
    static const uint32_t alphabets[] = {1, 2, 4, 256};
    const uint32_t letters = RNG_PICK(rng, alphabets);
    put_letters(rng, base, rng_below(rng, rng_one_in(rng, 4) ? 40 : 3000), letters);
    for (uint32_t parts = rng_between(rng, 1, 8); parts > 0; parts--) {
        put_letters(rng, target, rng_between(rng, 1, 30), letters);
        const vv_slice rest = slice_from(buf_slice(base), rng_below(rng, base->len + 1));
        buf_put(target, slice_head(rest, rng_below(rng, 1000)));
    }
}

static struct packed encode(vv_slice base, vv_slice target, size_t min_len, struct buf *scratch) {
    struct delta literal = {.level = 1};
    struct delta matched = {0};
    struct packed packed;
    delta_add_literal(&literal, target);
    assert_ok(delta_match(&literal, &base_name, base, min_len, &matched, &test_error));
    assert_ok(delta_pack(&matched, scratch, &packed, &test_error));
    delta_free(&literal);
    delta_free(&matched);
    return packed;
}

static void assert_gives(const struct delta *d, vv_slice base, vv_slice target) {
    struct buf got = {0};
    for (size_t i = 0; i < d->pieces.len; i++) {
        const struct delta_piece *const piece = &d->pieces.at[i];
        const vv_slice source = delta_is_literal(piece) ? buf_slice(&d->literals) : base;
        assert_true(delta_is_literal(piece) || blob_compare(&piece->base, &base_name) == 0);
        assert_int_equal(delta_find_piece(d, piece->at + piece->len - 1), i);
        buf_put(&got, slice_head(slice_from(source, piece->from), piece->len));
    }
    assert_slice_equal(buf_slice(&got), target);
    buf_free(&got);
}

/* Whatever it accepts must be safe to follow. */
static void unpack_altered(struct rng *rng, struct packed packed, struct buf *bytes) {
    bytes->ptr[rng_below(rng, packed.bytes.len)] = (uint8_t)rng_next(rng);
    if (rng_one_in(rng, 4)) packed.bytes.len = rng_below(rng, packed.bytes.len);
    struct delta d = {0};
    const int status = delta_unpack(&packed, &d, &test_error);
    assert_true(status == -EBADMSG || (status == 0 && d.size == packed.raw_size));
    for (size_t i = 0; status == 0 && i < d.pieces.len; i++)
        assert_true(!delta_is_literal(&d.pieces.at[i]) ||
                    d.pieces.at[i].from + d.pieces.at[i].len <= d.literals.len);
    delta_free(&d);
}

static void test_delta_gives_its_target_back_and_a_malformed_one_is_refused(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    for (int round = 0; round < 2000; round++) {
        struct buf base = {0};
        struct buf target = {0};
        struct buf scratch = {0};
        struct delta d = {0};
        make_pair(&rng, &base, &target);
        const struct packed packed =
            encode(buf_slice(&base), buf_slice(&target), rng_below(&rng, 200), &scratch);
        assert_ok(delta_unpack(&packed, &d, &test_error));
        assert_gives(&d, buf_slice(&base), buf_slice(&target));
        for (int i = 0; i < 4; i++) unpack_altered(&rng, packed, &scratch);
        delta_free(&d);
        buf_free(&base);
        buf_free(&target);
        buf_free(&scratch);
    }
}

static void test_largest_blob_shifted_by_a_byte_takes_a_few_dozen(void **state) {
    (void)state;
    struct rng rng = rng_for_test(1);
    uint8_t *const bytes = test_alloc(VARVE_MAX_VALUE + 1);
    rng_fill(&rng, bytes, VARVE_MAX_VALUE + 1);
    struct buf scratch = {0};
    const struct packed packed =
        encode(slice_of(bytes + 1, VARVE_MAX_VALUE), slice_of(bytes, VARVE_MAX_VALUE), 0, &scratch);
    assert_in_range(packed.bytes.len, 1, 36);
    buf_free(&scratch);
    free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_delta_gives_its_target_back_and_a_malformed_one_is_refused),
        cmocka_unit_test(test_largest_blob_shifted_by_a_byte_takes_a_few_dozen),
    };
    return RUN_TESTS(tests);
}
