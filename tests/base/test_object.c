/* Objects, and the headers and frames that they are made of. */
#include "base/endian.h"
#include "base/env/object.h"
#include "tests/support/mem_env.h"
#include "tests/support/test.h"

enum {
    ID = 0xabc,
    FRAMES = 3,
    ALL_FRAMES = (1 << FRAMES) - 1,
};

static const char *const payloads[FRAMES] = {"first", "", "the third and last"};

static struct buf *bytes_of(struct env *env, enum object_kind kind, uint64_t id) {
    struct buf *const bytes = mem_env_content(env, object_name(kind, id).text);
    assert_non_null(bytes);
    return bytes;
}

/* Each frame's tag is its index. */
static void write_pack(struct env *env, uint64_t id, struct extent where[FRAMES]) {
    struct object *o = NULL;
    assert_ok(object_create(env, OBJECT_PACK, id, &o, &test_error));
    for (uint32_t i = 0; i < FRAMES; i++) {
        const struct frame frame = {i, packed_as_is(slice_of_string(payloads[i]))};
        assert_ok(object_append(o, &frame, &where[i], &test_error));
    }
    assert_int_equal(object_size(o), bytes_of(env, OBJECT_PACK, id)->len);
    object_close(o);
}

static int read_pack(struct env *env, struct extent where, uint32_t tag) {
    struct object *o = NULL;
    struct buf payload = {0};
    int rc = object_open(env, OBJECT_PACK, ID, &o, &test_error);
    if (rc == 0) rc = object_read(o, where, tag, &payload, &test_error);
    if (rc == 0) assert_slice_equal(buf_slice(&payload), slice_of_string(payloads[tag]));
    buf_free(&payload);
    object_close(o);
    return rc;
}

static int note_tag(void *context, const struct frame *frame, struct extent where, vv_error *err) {
    (void)where, (void)err;
    *(unsigned *)context |= 1U << frame->tag;
    return 0;
}

/* A bit for each frame that a walk finds. */
static unsigned walk_pack(struct env *env) {
    struct object *o = NULL;
    unsigned found = 0;
    assert_ok(object_open(env, OBJECT_PACK, ID, &o, &test_error));
    assert_ok(object_walk(o, note_tag, &found, &test_error));
    object_close(o);
    return found;
}

static void test_frame_is_read_back_only_under_its_own_tag(void **state) {
    struct extent where[FRAMES];
    write_pack(*state, ID, where);
    for (uint32_t i = 0; i < FRAMES; i++) assert_ok(read_pack(*state, where[i], i));
    assert_fails(read_pack(*state, where[0], 1), -EBADMSG);
}

static void test_any_flipped_bit_costs_its_frame_and_no_other(void **state) {
    struct extent where[FRAMES];
    write_pack(*state, ID, where);
    uint8_t *const bytes = bytes_of(*state, OBJECT_PACK, ID)->ptr;
    for (uint32_t i = 0; i < FRAMES; i++) {
        for (uint32_t bit = 0; bit < where[i].size * 8; bit++) {
            bytes[where[i].offset + bit / 8] ^= (uint8_t)(1U << bit % 8);
            assert_fails_saying(read_pack(*state, where[i], i), -EBADMSG, "abc.pack");
            assert_int_equal(walk_pack(*state), ALL_FRAMES & ~(1U << i));
            bytes[where[i].offset + bit / 8] ^= (uint8_t)(1U << bit % 8);
        }
    }
}

static void test_any_damage_to_a_header_is_refused_by_name(void **state) {
    struct extent where[FRAMES];
    write_pack(*state, ID, where);
    struct buf *const bytes = bytes_of(*state, OBJECT_PACK, ID);
    for (size_t at = 0; at < HEADER_BYTES; at++) {
        bytes->ptr[at] ^= 0x10;
        assert_fails_saying(read_pack(*state, where[0], 0), -EBADMSG, "abc.pack");
        bytes->ptr[at] ^= 0x10;
    }
    store_u32(bytes->ptr + HEADER_MAGIC_BYTES, 77);
    assert_fails_saying(read_pack(*state, where[0], 0), -EBADMSG, "format 77");
}

static void test_object_that_is_cut_short_loses_only_its_end(void **state) {
    struct extent where[FRAMES];
    write_pack(*state, ID, where);
    struct buf *const bytes = bytes_of(*state, OBJECT_PACK, ID);
    while (bytes->len > 0) {
        bytes->len--;
        assert_fails(read_pack(*state, where[2], 2), -EBADMSG);
        if (bytes->len >= where[2].offset) assert_int_equal(walk_pack(*state), ALL_FRAMES >> 1);
    }
}

static void test_frame_is_valid_only_where_it_was_written(void **state) {
    struct extent where[FRAMES];
    write_pack(*state, ID, where);
    write_pack(*state, ID + 1, where);
    struct buf *const bytes = bytes_of(*state, OBJECT_PACK, ID);
    const struct buf *const other = bytes_of(*state, OBJECT_PACK, ID + 1);

    memcpy(bytes->ptr + where[2].offset, bytes->ptr + where[0].offset, where[0].size);
    assert_fails(read_pack(*state, (struct extent){where[2].offset, where[0].size}, 0), -EBADMSG);
    memcpy(bytes->ptr + HEADER_BYTES, other->ptr + HEADER_BYTES, other->len - HEADER_BYTES);
    assert_int_equal(walk_pack(*state), 0);
    memcpy(bytes->ptr, other->ptr, HEADER_BYTES);
    assert_fails_saying(read_pack(*state, where[0], 0), -EBADMSG, "another file");
}

static int add_size(void *context, const struct frame *frame, struct extent where, vv_error *err) {
    (void)where, (void)err;
    *(uint64_t *)context += frame->payload.raw_size;
    return 0;
}

static void test_walk_finds_frames_of_any_size(void **state) {
    static const uint8_t zeros[3 << 20];
    const size_t sizes[] = {700 << 10, 700 << 10, sizeof zeros, 1, (1 << 20) - FRAME_OVERHEAD, 5};
    struct object *o = NULL;
    uint64_t written = 0;
    assert_ok(object_create(*state, OBJECT_LOG, ID, &o, &test_error));
    for (size_t i = 0; i < VV_COUNT(sizes); i++) {
        const struct frame frame = {0, packed_as_is(slice_of(zeros, sizes[i]))};
        assert_ok(object_append(o, &frame, NULL, &test_error));
        written += sizes[i];
    }
    uint64_t walked = 0;
    assert_ok(object_walk(o, add_size, &walked, &test_error));
    assert_int_equal(walked, written);
    object_close(o);
}

static void test_saved_object_is_durable_and_told_from_a_stranger(void **state) {
    struct buf content = {0};
    assert_fails(object_load(*state, OBJECT_ROOT, 0, &content, &test_error), -ENOENT);
    assert_fails(object_load_required(*state, OBJECT_ROOT, 0, &content, &test_error), -EBADMSG);
    for (size_t i = 0; i < FRAMES; i++) {
        buf_set(&content, slice_of_string(payloads[i]));
        assert_ok(object_save(*state, OBJECT_ROOT, 0, &content, &test_error));
        mem_env_reboot(*state, MEM_LOSE_ALL);
        buf_set(&content, slice_of_string("stale"));
        assert_ok(object_load(*state, OBJECT_ROOT, 0, &content, &test_error));
        assert_slice_equal(buf_slice(&content), slice_of_string(payloads[i]));
    }
    buf_set(bytes_of(*state, OBJECT_ROOT, 0), slice_of_string("a shopping list"));
    assert_fails(object_load(*state, OBJECT_ROOT, 0, &content, &test_error), -EMEDIUMTYPE);
    buf_free(&content);
}

static bool is_id(void *context, uint64_t id) {
    (void)context;
    return id == ID;
}

static void test_sweep_removes_only_unwanted_objects_of_its_kind(void **state) {
    struct env *const env = *state;
    const char *const spared[] = {"0000000000000abc.pack", "0000000000000abd.cells", "abd.pack",
                                  "0000000000000abd.pack.orig"};
    for (size_t i = 0; i < VV_COUNT(spared); i++)
        assert_ok(env->ops->replace(env, spared[i], SLICE_EMPTY, &test_error));
    struct extent where[FRAMES];
    write_pack(env, ID + 1, where);
    assert_ok(object_sweep(env, OBJECT_PACK, is_id, NULL, &test_error));
    for (size_t i = 0; i < VV_COUNT(spared); i++) assert_non_null(mem_env_content(env, spared[i]));
    assert_null(mem_env_name(env, VV_COUNT(spared)));
}

static void test_only_object_is_listed_with_id_0_though_its_name_starts_like_hex(void **state) {
    object_ids ids = {0};
    assert_ok(object_save(*state, OBJECT_ERASURES, 0, &(struct buf){0}, &test_error));
    assert_ok(object_list_ids(*state, OBJECT_ERASURES, &ids, &test_error));
    assert_true(ids.len == 1 && ids.at[0] == 0);
    VEC_FREE(&ids);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MEM_ENV_TEST(test_frame_is_read_back_only_under_its_own_tag),
        MEM_ENV_TEST(test_any_flipped_bit_costs_its_frame_and_no_other),
        MEM_ENV_TEST(test_any_damage_to_a_header_is_refused_by_name),
        MEM_ENV_TEST(test_object_that_is_cut_short_loses_only_its_end),
        MEM_ENV_TEST(test_frame_is_valid_only_where_it_was_written),
        MEM_ENV_TEST(test_walk_finds_frames_of_any_size),
        MEM_ENV_TEST(test_saved_object_is_durable_and_told_from_a_stranger),
        MEM_ENV_TEST(test_sweep_removes_only_unwanted_objects_of_its_kind),
        MEM_ENV_TEST(test_only_object_is_listed_with_id_0_though_its_name_starts_like_hex),
    };
    return RUN_TESTS(tests);
}
