#include "wal/segments.h"

#include <inttypes.h>

#include "base/cursor.h"
#include "base/env/object.h"
#include "wal/record.h"

static int decode_list(vv_slice bytes, struct segment_list *list, vv_error *err) {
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
    if (status == 0) status = decode_list(buf_slice(&content), list, err);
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
    /* If its removal fails, the next segment must not get the same name. */
    list->next_id = VV_MAX(list->next_id, id + 1);
    for (size_t i = 0; i < list->segments.len; i++)
        if (list->segments.at[i].id == id) return true;
    return false;
}

int segment_list_sweep(struct env *env, struct segment_list *list, vv_error *err) {
    return object_sweep(env, OBJECT_LOG, is_listed, list, err);
}

/* ---- Replay ---- */

enum {
    WALK_ON = 0,
    WALK_STOP = 1,
};

struct replay {
    wal_replayer *visit;
    void *context;
    uint64_t epoch;
    uint64_t synced;   /* Every record below this offset must be sound. */
    uint64_t limit;    /* No record at or beyond this one counts. */
    uint64_t replayed; /* Where the next record must start. */
};

static int decode_record(const struct replay *r, const struct frame *frame, struct extent where,
                         struct wal_record *record, struct record_header *header, vv_error *err) {
    if (record_decode(frame, record, header) && header->epoch == r->epoch) return 0;
    return vv_fail(err, -EBADMSG, "malformed record at byte %" PRIu64, where.offset);
}

/* The first pass finds how far the segment had been synced. It looks beyond a gap too, since only
 * the records there can tell that the gap is damage and not a torn tail. */
static int note_synced(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    struct replay *r = context;
    struct wal_record record;
    struct record_header header;
    if (decode_record(r, frame, where, &record, &header, err) < 0) return vv_error_code(err);
    r->synced = VV_MAX(r->synced, header.synced);
    return WALK_ON;
}

static int replay_record(void *context, const struct frame *frame, struct extent where,
                         vv_error *err) {
    struct replay *r = context;
    if (where.offset != r->replayed || where.offset >= r->limit) return WALK_STOP;
    struct wal_record record;
    struct record_header header;
    if (decode_record(r, frame, where, &record, &header, err) < 0) return vv_error_code(err);
    if (record.type != RECORD_TYPE_MARK) {
        const bool was_synced = where.offset < r->synced;
        const int verdict = r->visit(r->context, &record, was_synced, err);
        if (verdict < 0) return vv_wrap(err, "record at byte %" PRIu64, where.offset);
        if (verdict == WAL_REJECT) return WALK_STOP;
    }
    r->replayed += where.size;
    return WALK_ON;
}

static int replay_object(struct object *o, struct segment *segment, bool is_last,
                         wal_replayer *replay, void *context, vv_error *err) {
    struct replay r = {
        .visit = replay,
        .context = context,
        .epoch = segment->epoch,
        .synced = is_last ? 0 : segment->length,
        .limit = is_last ? UINT64_MAX : segment->length,
        .replayed = HEADER_BYTES,
    };
    if (is_last && object_walk(o, note_synced, &r, err) < 0) return vv_error_code(err);
    if (object_walk(o, replay_record, &r, err) < 0) return vv_error_code(err);
    if (r.replayed < r.synced)
        return vv_fail(err, -EBADMSG, "damage at byte %" PRIu64 ", in records that were synced",
                       r.replayed);
    segment->length = r.replayed;
    /* If the last process was killed, its records may still be only in the page cache. They must
     * not be lost once readers have seen them. */
    return is_last ? object_sync(o, err) : 0;
}

int segment_replay(struct env *env, struct segment *segment, bool is_last, wal_replayer *replay,
                   void *context, vv_error *err) {
    struct object *o = NULL;
    if (object_open(env, OBJECT_LOG, segment->id, &o, err) < 0) return vv_error_code(err);
    const int status = replay_object(o, segment, is_last, replay, context, err);
    object_close(o);
    const struct object_name name = object_name(OBJECT_LOG, segment->id);
    return status < 0 ? vv_wrap(err, "replay %s", name.text) : 0;
}
