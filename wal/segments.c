#include "wal/segments.h"

#include "base/cursor.h"
#include "base/env/object.h"

static int decode(vv_slice bytes, struct segment_list *list, vv_error *err) {
    struct cursor c = cursor_over(bytes);
    list->epoch = cursor_varint(&c);
    list->next_id = cursor_varint(&c);
    while (cursor_more(&c)) {
        struct segment segment = {.id = cursor_varint(&c)};
        segment.epoch = cursor_varint(&c);
        segment.length = cursor_varint(&c);
        if (!VEC_PUSH(&list->segments, segment)) return vv_fail_memory(err);
    }
    return cursor_done(&c) ? 0 : vv_fail(err, -EBADMSG, "malformed list");
}

int segment_list_load(struct env *env, struct segment_list *list, vv_error *err) {
    struct buf content = {0};
    int status = object_load_required(env, OBJECT_LOG_LIST, 0, &content, err);
    if (status == 0) status = decode(buf_slice(&content), list, err);
    buf_free(&content);
    return status;
}

int segment_list_save(struct env *env, const struct segment_list *list, size_t skip,
                      vv_error *err) {
    struct buf content = {0};
    buf_put_varint(&content, list->epoch);
    buf_put_varint(&content, list->next_id);
    for (size_t i = skip; i < list->segments.len; i++) {
        const struct segment *segment = &list->segments.at[i];
        buf_put_varint(&content, segment->id);
        buf_put_varint(&content, segment->epoch);
        buf_put_varint(&content, i + 1 < list->segments.len ? segment->length : 0);
    }
    const int status = object_save(env, OBJECT_LOG_LIST, 0, &content, err);
    buf_free(&content);
    return status;
}

static bool is_listed(void *context, uint64_t id) {
    struct segment_list *list = context;
    /* Should its removal fail, the name must not be in the next segment's way. */
    list->next_id = VV_MAX(list->next_id, id + 1);
    for (size_t i = 0; i < list->segments.len; i++)
        if (list->segments.at[i].id == id) return true;
    return false;
}

int segment_list_sweep(struct env *env, struct segment_list *list, vv_error *err) {
    return object_sweep(env, OBJECT_LOG, is_listed, list, err);
}
