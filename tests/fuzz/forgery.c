#include "tests/fuzz/forgery.h"

#include "base/cursor.h"
#include "tests/support/test.h"

static void put_size(struct buf *out, size_t size) {
    VV_ASSERT(size <= UINT16_MAX);
    buf_put_u8(out, (uint8_t)(size >> 8));
    buf_put_u8(out, (uint8_t)size);
}

static uint32_t get_size(struct cursor *c) {
    const uint32_t high = cursor_u8(c);
    return high << 8 | cursor_u8(c);
}

struct description {
    struct buf *recipe;
    uint64_t file_size;
};

static int describe_frame(void *context, const struct frame *frame, struct extent where,
                          vv_error *err) {
    const struct description *const d = context;
    buf_put_u8(d->recipe, (uint8_t)frame->tag);
    buf_put_u8(d->recipe, (uint8_t)frame->payload.codec);
    if (frame->payload.codec != CODEC_NONE) put_size(d->recipe, frame->payload.raw_size);
    const bool is_last = where.offset + where.size == d->file_size;
    put_size(d->recipe, is_last ? UINT16_MAX : frame->payload.bytes.len);
    buf_put(d->recipe, frame->payload.bytes);
    return buf_check(d->recipe, err);
}

void forgery_describe(struct env *env, struct stored_file file, struct buf *recipe) {
    struct object *o = NULL;
    assert_ok(object_open(env, file.kind, file.id, &o, &test_error));
    struct description d = {recipe, object_size(o)};
    assert_ok(object_walk(o, describe_frame, &d, &test_error));
    object_close(o);
}

void forgery_save(struct env *env, struct stored_file file, vv_slice recipe) {
    struct object_builder draft = object_builder_begin(env, file.kind, file.id);
    for (struct cursor c = cursor_over(recipe); cursor_more(&c);) {
        struct frame frame = {.tag = cursor_u8(&c)};
        const enum codec codec = (enum codec)cursor_u8(&c);
        const uint32_t raw_size = codec == CODEC_NONE ? 0 : get_size(&c);
        const uint32_t size = get_size(&c);
        frame.payload = packed_as_is(cursor_take(&c, VV_MIN(size, c.rest.len)));
        frame.payload.codec = codec;
        if (codec != CODEC_NONE) frame.payload.raw_size = raw_size;
        (void)object_builder_add(&draft, &frame);
    }
    assert_ok(object_builder_save(env, &draft, &test_error));
    buf_free(&draft.bytes);
}
