/* Bytes to numbers, to fewer bytes and to text. */
#include <locale.h>
#include <stdlib.h>

#include "base/codec.h"
#include "base/cursor.h"
#include "base/text.h"
#include "tests/support/rng.h"
#include "tests/support/test.h"

#define BYTES(literal) slice_of(literal, sizeof(literal) - 1)

static const int64_t numbers[] = {0, 1, -1, 63, 64, -65, 127, 128, 1 << 30, INT64_MAX, INT64_MIN};

static struct buf encode_numbers(void) {
    struct buf b = {0};
    for (size_t i = 0; i < VV_COUNT(numbers); i++) {
        buf_put_varint(&b, (uint64_t)numbers[i]);
        buf_put_signed(&b, numbers[i]);
        buf_put_u32(&b, (uint32_t)numbers[i]);
        buf_put_u64(&b, (uint64_t)numbers[i]);
        buf_put_sized(&b, slice_of(&numbers[i], i % sizeof numbers[i]));
    }
    return b;
}

static bool decodes_to_numbers(struct cursor *c) {
    bool same = true;
    for (size_t i = 0; i < VV_COUNT(numbers); i++) {
        same &= cursor_varint(c) == (uint64_t)numbers[i];
        same &= cursor_signed(c) == numbers[i];
        same &= cursor_u32(c) == (uint32_t)numbers[i];
        same &= cursor_u64(c) == (uint64_t)numbers[i];
        same &= slice_equal(cursor_sized(c), slice_of(&numbers[i], i % sizeof numbers[i]));
    }
    return same;
}

static void test_cursor_reads_what_buf_wrote_and_notices_any_cut(void **state) {
    (void)state;
    struct buf b = encode_numbers();
    for (size_t len = 0; len <= b.len; len++) {
        struct cursor c = cursor_over(slice_of(b.ptr, len));
        assert_int_equal(decodes_to_numbers(&c), len == b.len);
        assert_int_equal(cursor_done(&c), len == b.len);
    }
    buf_free(&b);
}

static void test_cursor_refuses_lengths_and_numbers_out_of_range(void **state) {
    (void)state;
    struct cursor c = cursor_over(BYTES("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01 a huge length"));
    assert_true(cursor_sized(&c).len == 0 && c.bad);
    c = cursor_over(BYTES("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"));
    assert_true(cursor_varint(&c) == 0 && c.bad);
    c = cursor_over(BYTES("\x05\x06\x01"));
    assert_int_equal(cursor_bounded(&c, 5), 5);
    assert_true(cursor_bounded(&c, 5) == 0 && c.bad);
    assert_int_equal(cursor_u8(&c), 0);
}

enum {
    RAW_BYTES = 10000
};

static enum codec round_trip(vv_slice raw, int32_t level) {
    static uint8_t copy[RAW_BYTES];
    struct buf scratch = {0};
    struct packed packed;
    assert_ok(codec_pack(raw, level, &scratch, &packed, &test_error));
    assert_true(packed.raw_size == raw.len && packed.bytes.len <= raw.len);
    memset(copy, '?', sizeof copy);
    assert_ok(codec_unpack(&packed, copy, &test_error));
    assert_slice_equal(slice_of(copy, raw.len), raw);
    buf_free(&scratch);
    return packed.codec;
}

static void test_codec_compresses_only_when_asked_and_worth_it(void **state) {
    (void)state;
    uint8_t raw[RAW_BYTES] = {0};
    assert_int_equal(round_trip(slice_of(raw, sizeof raw), 3), CODEC_ZSTD);
    assert_int_equal(round_trip(slice_of(raw, sizeof raw), VARVE_NO_COMPRESSION), CODEC_NONE);
    assert_int_equal(round_trip(SLICE_EMPTY, 3), CODEC_NONE);
    struct rng rng = rng_for_test(1);
    rng_fill(&rng, raw, sizeof raw);
    assert_int_equal(round_trip(slice_of(raw, sizeof raw), 3), CODEC_NONE);
}

static void test_codec_refuses_what_does_not_unpack_to_its_size(void **state) {
    (void)state;
    uint8_t raw[RAW_BYTES + 1] = {0};
    struct buf scratch = {0};
    struct packed good;
    assert_ok(codec_pack(slice_of(raw, RAW_BYTES), 3, &scratch, &good, &test_error));
    const struct packed bad[] = {
        {CODEC_ZSTD, RAW_BYTES - 1, good.bytes},
        {CODEC_ZSTD, RAW_BYTES + 1, good.bytes},
        {CODEC_ZSTD, RAW_BYTES, slice_of(good.bytes.ptr, good.bytes.len - 1)},
        {CODEC_NONE, RAW_BYTES, good.bytes},
        {(enum codec)(CODEC_ZSTD + 1), RAW_BYTES, good.bytes},
    };
    for (size_t i = 0; i < VV_COUNT(bad); i++)
        assert_fails(codec_unpack(&bad[i], raw, &test_error), -EBADMSG);
    buf_free(&scratch);
}

static void assert_escapes(vv_slice bytes, size_t size, const char *wanted) {
    char *const out = test_alloc(size);
    text_escape(bytes, out, size);
    assert_string_equal(out, wanted);
    free(out);
}

static void test_text_cannot_steer_a_terminal(void **state) {
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_escapes(BYTES("a b\033[2J\n\0\x7f\\"), 64, "a b\\x1b[2J\\x0a\\x00\\x7f\\\\");
    assert_escapes(BYTES("caf\xc3\xa9 \xc2\x9b \xff \xc3"), 64,
                   "caf\xc3\xa9 \\xc2\\x9b \\xff \\xc3");
    assert_non_null(setlocale(LC_CTYPE, "C"));
    assert_escapes(BYTES("\xc3\xa9"), TEXT_ESCAPED_SIZE(2), "\\xc3\\xa9");
}

static void test_text_is_cut_between_characters(void **state) {
    (void)state;
    assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
    assert_escapes(BYTES("a\xc3\xa9"), 3, "a");
    assert_escapes(BYTES("a\n"), 5, "a");
    assert_escapes(BYTES("a"), 1, "");
}

static void test_error_gains_context_and_keeps_its_code(void **state) {
    (void)state;
    errno = EACCES;
    assert_int_equal(vv_fail_errno(&test_error, "open %s", "x"), -EACCES);
    assert_fails_saying(vv_wrap(&test_error, "region %d", 7), -EACCES,
                        "region 7: open x: Permission denied");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_cursor_reads_what_buf_wrote_and_notices_any_cut),
        cmocka_unit_test(test_cursor_refuses_lengths_and_numbers_out_of_range),
        cmocka_unit_test(test_codec_compresses_only_when_asked_and_worth_it),
        cmocka_unit_test(test_codec_refuses_what_does_not_unpack_to_its_size),
        cmocka_unit_test(test_text_cannot_steer_a_terminal),
        cmocka_unit_test(test_text_is_cut_between_characters),
        cmocka_unit_test(test_error_gains_context_and_keeps_its_code),
    };
    return RUN_TESTS(tests);
}
