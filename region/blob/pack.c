#include "region/blob/pack.h"

#include <limits.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/log.h"

void pack_free(struct pack *p) {
    if (!p) return;
    object_close(p->object);
    buf_free(&p->heads);
    free(p);
}

static void destroy_item(struct cache_item *item) {
    pack_free(VV_CONTAINER(item, struct pack, item));
}

static struct pack *pack_new(uint64_t id, size_t capacity) {
    const size_t size = sizeof(struct pack) + capacity * sizeof(struct pack_record);
    struct pack *p = calloc(1, size);
    if (!p) return NULL;
    p->item = (struct cache_item){.bytes = size, .destroy = destroy_item};
    p->id = id;
    return p;
}

int pack_create(struct env *env, struct pack **out, vv_error *err) {
    struct pack *p = pack_new(object_new_id(env), PACK_MAX_RECORDS);
    if (!p) return vv_fail_memory(err);
    if (object_create(env, OBJECT_PACK, p->id, &p->object, err) < 0) {
        pack_free(p);
        return vv_error_code(err);
    }
    *out = p;
    return 0;
}

vv_slice pack_delta_head(const struct pack *p, uint32_t record) {
    if (!pack_has(p, record) || p->records[record].level == 0) return SLICE_EMPTY;
    return delta_head_in(slice_from(buf_slice(&p->heads), p->records[record].head));
}

static void keep_head(struct pack *p, uint32_t record, vv_slice head) {
    p->records[record].head = (uint32_t)p->heads.len;
    p->records[record].level = (uint8_t)delta_head_read(head).level;
    p->item.bytes += head.len;
    buf_put(&p->heads, head);
}

/* The end of an index that has tried records or deltas. */
static void get_delta_part(struct cursor *c, struct pack *p, uint32_t count) {
    const vv_slice tried = cursor_take(c, (count + CHAR_BIT - 1) / CHAR_BIT);
    for (uint32_t i = 0; tried.ptr && i < count; i++)
        p->records[i].is_tried = tried.ptr[i / CHAR_BIT] >> i % CHAR_BIT & 1;
    for (uint32_t record = 0; cursor_more(c);) {
        record += cursor_bounded(c, PACK_MAX_RECORDS);
        const vv_slice head = delta_head_in(c->rest);
        c->bad |= record >= count || head.len == 0;
        if (!c->bad) keep_head(p, record, cursor_take(c, head.len));
    }
    c->bad |= p->heads.failed;
}

static void put_delta_part(struct buf *out, const struct pack *p) {
    bool is_needed = p->heads.len > 0;
    for (uint32_t i = 0; i < p->count; i++) is_needed |= p->records[i].is_tried;
    for (uint32_t first = 0; is_needed && first < p->count; first += CHAR_BIT) {
        unsigned tried = 0;
        for (uint32_t i = first; i < VV_MIN(first + CHAR_BIT, p->count); i++)
            tried |= (unsigned)p->records[i].is_tried << (i - first);
        buf_put_u8(out, (uint8_t)tried);
    }
    for (uint32_t i = 0, last = 0; i < p->count; i++) {
        if (p->records[i].level == 0) continue;
        buf_put_varint(out, i - last);
        buf_put(out, pack_delta_head(p, i));
        last = i;
    }
}

struct pack *pack_load_index(struct env *env, uint64_t id) {
    vv_error err;
    struct buf content = {0};
    struct pack *p = NULL;
    if (object_load(env, OBJECT_PACK_INDEX, id, &content, &err) == 0) {
        struct cursor c = cursor_over(buf_slice(&content));
        const uint32_t count = cursor_bounded(&c, PACK_MAX_RECORDS);
        p = pack_new(id, count);
        for (uint32_t i = 0, end = 0; p && i < count; i++) {
            p->records[i].offset = end + cursor_bounded(&c, UINT32_MAX);
            p->records[i].size = cursor_bounded(&c, FRAME_MAX_OVERHEAD + VARVE_MAX_VALUE);
            p->records[i].raw_size = cursor_bounded(&c, VARVE_MAX_VALUE);
            end = p->records[i].offset + p->records[i].size;
        }
        if (p && cursor_more(&c)) get_delta_part(&c, p, count);
        if (p && cursor_done(&c)) {
            p->count = count;
        } else {
            pack_free(p);
            p = NULL;
        }
    }
    buf_free(&content);
    return p;
}

bool pack_has_index(struct env *env, uint64_t id) {
    struct pack *const p = pack_load_index(env, id);
    const bool has = p != NULL;
    pack_free(p);
    return has;
}

void pack_save_index(struct env *env, const struct pack *p) {
    struct buf content = {0};
    buf_put_varint(&content, p->count);
    for (uint32_t i = 0, end = 0; i < p->count; i++) {
        const struct pack_record *record = &p->records[i];
        buf_put_varint(&content, record->size ? record->offset - end : 0);
        buf_put_varint(&content, record->size);
        buf_put_varint(&content, record->raw_size);
        if (record->size) end = record->offset + record->size;
    }
    put_delta_part(&content, p);
    vv_error err;
    if (object_save(env, OBJECT_PACK_INDEX, p->id, &content, &err) < 0 && err.code != -EROFS)
        vv_log(VV_LOG_WARNING, "%s", err.msg);
    buf_free(&content);
}

int pack_remove_index(struct env *env, uint64_t id, vv_error *err) {
    if (object_try_remove(env, OBJECT_PACK_INDEX, id, err) < 0) return vv_error_code(err);
    return env->ops->sync_names(env, err);
}

static int note_record(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    struct pack *p = context;
    if (frame->tag < p->count || frame->tag >= PACK_MAX_RECORDS || where.offset > UINT32_MAX)
        return vv_fail(err, -EBADMSG, "a pack's records are out of order");
    p->records[frame->tag] = (struct pack_record){(uint32_t)where.offset, where.size,
                                                  .raw_size = frame->payload.raw_size};
    p->count = frame->tag + 1;
    if (frame->payload.codec == CODEC_DELTA)
        keep_head(p, frame->tag, delta_head_in(frame->payload.bytes));
    return buf_check(&p->heads, err);
}

/* Takes over the records of an earlier handle, if that is of the same file. Returns where they
 * end. */
static uint64_t inherit(struct pack *p, const struct pack *earlier) {
    const uint32_t count =
        earlier && !earlier->is_indexed && earlier->heads.len == 0 ? earlier->count : 0;
    if (count == 0 || object_fingerprint(earlier->object) != object_fingerprint(p->object))
        return HEADER_BYTES;
    /* Stop at the first gap: the earlier walk may have met a write there that had yet to land. */
    for (; p->count < count && pack_has(earlier, p->count); p->count++)
        p->records[p->count] = earlier->records[p->count];
    if (p->count == 0) return HEADER_BYTES;
    return (uint64_t)p->records[p->count - 1].offset + p->records[p->count - 1].size;
}

static int open_after(struct env *env, uint64_t id, const struct pack *earlier, struct pack **out,
                      vv_error *err) {
    struct pack *p = pack_load_index(env, id);
    const bool is_indexed = p != NULL;
    if (!is_indexed) p = pack_new(id, PACK_MAX_RECORDS);
    if (!p) return vv_fail_memory(err);
    p->is_indexed = is_indexed;
    if (object_open(env, OBJECT_PACK, id, &p->object, err) < 0 ||
        (!is_indexed &&
         object_walk_from(p->object, inherit(p, earlier), note_record, p, err) < 0)) {
        pack_free(p);
        return vv_error_code(err);
    }
    *out = p;
    return 0;
}

int pack_open(struct env *env, uint64_t id, struct pack **out, vv_error *err) {
    return open_after(env, id, NULL, out, err);
}

int pack_open_since(struct env *env, const struct pack *earlier, struct pack **out, vv_error *err) {
    return open_after(env, earlier->id, earlier, out, err);
}

bool pack_is_full(const struct pack *p, uint64_t full_bytes) {
    return p->count == PACK_MAX_RECORDS || object_size(p->object) >= full_bytes;
}

int pack_append(struct pack *p, const struct packed *payload, struct varve_blob *out,
                vv_error *err) {
    const uint32_t record = p->count;
    struct extent where;
    if (object_append(p->object, &(struct frame){record, *payload}, &where, err) < 0)
        return vv_error_code(err);
    p->records[record] =
        (struct pack_record){(uint32_t)where.offset, where.size, .raw_size = payload->raw_size};
    p->count = record + 1;
    *out = (struct varve_blob){p->id, record, payload->raw_size};
    return 0;
}

int pack_read(const struct pack *p, const struct varve_blob *blob, struct buf *scratch,
              struct packed *out, vv_error *err) {
    if (pack_has(p, blob->record)) {
        const struct pack_record *record = &p->records[blob->record];
        const struct extent where = {record->offset, record->size};
        struct frame frame;
        if (object_read_frame(p->object, where, blob->record, scratch, &frame, err) < 0)
            return vv_error_code(err);
        *out = frame.payload;
        if (out->raw_size == blob->size) return 0;
    }
    const struct object_name name = object_name(OBJECT_PACK, p->id);
    return vv_fail(err, -EBADMSG, "%s: record %u is missing or damaged", name.text, blob->record);
}

/* ---- Changing a pack ---- */

int record_changes_add(record_changes *changes, const struct varve_blob *blob,
                       const struct packed *payload, vv_error *err) {
    uint8_t *const copy = payload ? malloc(payload->bytes.len + 1) : NULL;
    struct record_change change = {.blob = *blob, .storage = copy};
    if (copy)
        change.payload = (struct packed){payload->codec, payload->raw_size,
                                         slice_copy_to(&(uint8_t *){copy}, payload->bytes)};
    if ((copy || !payload) && VEC_PUSH(changes, change)) return 0;
    free(copy);
    return vv_fail_memory(err);
}

void record_changes_free(record_changes *changes) {
    for (size_t i = 0; i < changes->len; i++) free(changes->at[i].storage);
    VEC_FREE(changes);
}

/* NULL unless the edit has one for this record. */
static const struct packed *new_payload(const struct pack_edit *edit, uint64_t id,
                                        uint32_t record) {
    if (edit->change_count == 0) return NULL;
    const struct record_change *const change =
        bsearch(&(struct varve_blob){id, record, 0}, edit->changes, edit->change_count,
                sizeof *change, blob_compare);
    return change && change->storage ? &change->payload : NULL;
}

static bool keeps(const struct pack_edit *edit, uint32_t record) {
    return !edit->is_kept || edit->is_kept(edit->context, record);
}

static int copy_records(const struct pack *p, const struct pack_edit *edit,
                        struct object_builder *builder, struct pack *copy, vv_error *err) {
    struct buf scratch = {0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < p->count; i++) {
        const struct extent from = {p->records[i].offset, p->records[i].size};
        if (from.size == 0 || !keeps(edit, i)) continue;
        const struct packed *const payload = new_payload(edit, p->id, i);
        struct frame frame = {.tag = i};
        if (payload)
            frame.payload = *payload;
        else
            status = object_read_frame(p->object, from, i, &scratch, &frame, err);
        if (status == 0)
            status = note_record(copy, &frame, object_builder_add(builder, &frame), err);
        copy->records[i].is_tried = p->records[i].is_tried && !payload;
    }
    buf_free(&scratch);
    return status;
}

static int replace(struct env *env, const struct pack *p, const struct pack_edit *edit,
                   uint64_t *bytes, vv_error *err) {
    struct pack *const copy = pack_new(p->id, p->count);
    if (!copy) return vv_fail_memory(err);
    struct object_builder builder = object_builder_begin(env, OBJECT_PACK, p->id);
    int status = copy_records(p, edit, &builder, copy, err);
    if (status == 0) status = pack_remove_index(env, p->id, err);
    if (status == 0) status = object_builder_save(env, &builder, err);
    if (status == 0) {
        pack_save_index(env, copy);
        *bytes = builder.bytes.len;
    }
    buf_free(&builder.bytes);
    pack_free(copy);
    return status;
}

int pack_rewrite(struct env *env, struct pack *p, const struct pack_edit *edit, uint64_t *bytes,
                 vv_error *err) {
    bool changes_only_index = !edit->is_kept;
    for (size_t i = 0; i < edit->change_count; i++) {
        const struct record_change *const change = &edit->changes[i];
        if (change->storage)
            changes_only_index = false;
        else if (pack_has(p, change->blob.record))
            p->records[change->blob.record].is_tried = true;
    }
    if (changes_only_index) {
        pack_save_index(env, p);
        *bytes = object_size(p->object);
        return 0;
    }
    for (uint32_t i = 0; i < p->count; i++)
        if (pack_has(p, i) && keeps(edit, i)) return replace(env, p, edit, bytes, err);
    *bytes = 0;
    if (pack_remove_index(env, p->id, err) < 0) return vv_error_code(err);
    return object_try_remove(env, OBJECT_PACK, p->id, err);
}

/* ---- Making one pack of two copies ---- */

/* Its object is NULL if it cannot be opened. */
struct source {
    struct object *object;
    struct extent records[PACK_MAX_RECORDS];
};

static int note_source_record(void *context, const struct frame *frame, struct extent where,
                              vv_error *err) {
    (void)err;
    if (frame->tag < PACK_MAX_RECORDS) ((struct source *)context)->records[frame->tag] = where;
    return 0;
}

static int open_source(struct env *env, uint64_t id, struct source *s, vv_error *err) {
    const int status = object_open_damaged(env, OBJECT_PACK, id, &s->object, err);
    if (status < 0) return status == -EBADMSG || status == -EPROTONOSUPPORT ? 0 : status;
    return object_walk(s->object, note_source_record, s, err);
}

static int copy_from_sources(const struct source sources[2], uint64_t id,
                             const struct pack_edit *edit, struct object_builder *builder,
                             vv_error *err) {
    struct buf scratch = {0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < PACK_MAX_RECORDS; i++) {
        const struct source *const s = &sources[sources[0].records[i].size == 0];
        const struct packed *const payload = new_payload(edit, id, i);
        if (payload) (void)object_builder_add(builder, &(struct frame){i, *payload});
        if (payload || s->records[i].size == 0) continue;
        struct frame frame;
        status = object_read_frame(s->object, s->records[i], i, &scratch, &frame, err);
        if (status == 0) (void)object_builder_add(builder, &frame);
    }
    buf_free(&scratch);
    return status;
}

int pack_merge(struct env *env, struct env *replica, uint64_t id, const struct pack_edit *edit,
               vv_error *err) {
    struct source *const sources = calloc(2, sizeof *sources);
    if (!sources) return vv_fail_memory(err);
    struct object_builder builder = object_builder_begin(env, OBJECT_PACK, id);
    int status = open_source(env, id, &sources[0], err);
    if (status == 0 && replica) status = open_source(replica, id, &sources[1], err);
    for (uint32_t i = 0; i < PACK_MAX_RECORDS; i++)
        if (!keeps(edit, i)) sources[1].records[i].size = 0;
    if (status == 0) status = copy_from_sources(sources, id, edit, &builder, err);
    object_close(sources[0].object);
    object_close(sources[1].object);
    free(sources);
    if (status == 0) status = pack_remove_index(env, id, err);
    if (status == 0) status = object_builder_save(env, &builder, err);
    buf_free(&builder.bytes);
    return status;
}
