#include "wal/salvage.h"

#include "wal/record.h"
#include "wal/segments.h"

struct salvage {
    struct env *env;
    const struct salvage_hooks *hooks;
    struct object *out; /* NULL if nothing is written. */
    struct buf scratch;
    int64_t last_time;
    bool has_type[UINT8_MAX + 1]; /* The types of the records kept at last_time. */
    uint64_t gap_in; /* The segment with a gap that no record has followed yet, or 0. */

    uint64_t segment; /* The one being read. The next three are offsets in it. */
    uint64_t synced;
    uint64_t limit;
    uint64_t expected;
};

static int add_segment(void *context, uint64_t id, uint64_t size, vv_error *err) {
    struct segment_list *list = context;
    list->next_id = VV_MAX(list->next_id, id + 1);
    if (size <= HEADER_BYTES) return 0; /* Its header may be torn, but no record is lost. */
    return VEC_PUSH(&list->segments, (struct segment){.id = id}) ? 0 : vv_fail_memory(err);
}

/* Returns whether the list could be read. If not, it lists the segments that exist, each with a
 * length of 0, which stands for unknown. */
static int find_segments(struct env *env, struct segment_list *list, vv_error *err) {
    _Static_assert(offsetof(struct segment, id) == 0, "segments compare as their ids");
    struct segment_list found = {.next_id = 1};
    int status = object_list(env, OBJECT_LOG, add_segment, &found, err);
    VEC_SORT(&found.segments, object_compare_ids);
    if (status == 0) status = segment_list_load(env, list, err);
    if (status == -EBADMSG || status == -EPROTONOSUPPORT) {
        VEC_FREE(&list->segments);
        *list = found;
        return false;
    }
    list->next_id = VV_MAX(list->next_id, found.next_id);
    VEC_FREE(&found.segments);
    return status < 0 ? status : true;
}

static int note_synced(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    (void)where, (void)err;
    struct salvage *s = context;
    struct wal_record record;
    struct record_header header;
    if (record_decode(frame, &record, &header)) s->synced = VV_MAX(s->synced, header.synced);
    return 0;
}

static int end_gap(struct salvage *s, int64_t before, vv_error *err) {
    const uint64_t segment = s->gap_in;
    s->gap_in = 0;
    return segment ? s->hooks->on_gap(s->hooks->context, segment, s->last_time, before, err) : 0;
}

/* After an interrupted salvage, records may be there twice. Their times do not quite tell them
 * apart: a batch across servers may be committed at the very time at which it was prepared. */
static bool is_repeat(const struct salvage *s, const struct wal_record *record) {
    return record->time < s->last_time ||
           (record->time == s->last_time && s->has_type[record->type]);
}

static int take_record(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    struct salvage *s = context;
    struct wal_record record;
    struct record_header header;
    if (!record_decode(frame, &record, &header)) return 0;
    /* A gap in what was never synced is a torn tail, and what follows it was never promised. */
    if (where.offset >= s->limit || (where.offset != s->expected && s->expected >= s->synced))
        return 1;
    if (where.offset != s->expected) s->gap_in = s->segment;
    s->expected = where.offset + where.size;
    if (record.type == RECORD_TYPE_MARK || is_repeat(s, &record)) return 0;
    if (end_gap(s, record.time, err) < 0 ||
        (s->hooks->on_record && s->hooks->on_record(s->hooks->context, &record, err) < 0))
        return vv_error_code(err);
    if (record.time > s->last_time) memset(s->has_type, false, sizeof s->has_type);
    s->has_type[record.type] = true;
    s->last_time = record.time;
    if (!s->out) return 0;
    const struct frame copy = record_encode(&record, (struct record_header){0}, &s->scratch);
    return s->scratch.failed ? vv_fail_memory(err) : object_append(s->out, &copy, NULL, err);
}

static int take_segment(struct salvage *s, const struct segment *segment, vv_error *err) {
    struct object *o = NULL;
    s->segment = segment->id;
    s->synced = segment->length;
    s->limit = segment->length ? segment->length : UINT64_MAX;
    s->expected = HEADER_BYTES;
    int status = object_open_damaged(s->env, OBJECT_LOG, segment->id, &o, err);
    if (status == -EBADMSG || status == -EPROTONOSUPPORT) {
        s->gap_in = segment->id;
        return 0;
    }
    if (status == 0) status = object_walk(o, note_synced, s, err);
    if (status == 0) status = object_walk(o, take_record, s, err);
    object_close(o);
    if (s->expected < s->synced) s->gap_in = segment->id;
    return status < 0 ? status : 0;
}

/* The list stores no length for its last segment. So an empty one follows, and damage to the
 * salvaged records cannot pass for a torn tail. */
static int list_anew(struct env *env, struct object *out, uint64_t id, vv_error *err) {
    struct segment segments[] = {{.id = id, .length = object_size(out)}, {.id = id + 1}};
    const struct segment_list list = {
        0, id + 2, {segments, VV_COUNT(segments), VV_COUNT(segments)}};
    struct object *empty = NULL;
    const bool is_listed = object_sync(out, err) == 0 &&
                           object_create(env, OBJECT_LOG, id + 1, &empty, err) == 0 &&
                           object_sync(empty, err) == 0 && env->ops->sync_names(env, err) == 0 &&
                           segment_list_save(env, &list, 0, err) == 0;
    object_close(empty);
    return is_listed ? 0 : vv_error_code(err);
}

int wal_salvage(struct env *env, const struct salvage_hooks *hooks, bool replaces, vv_error *err) {
    struct segment_list list = {0};
    struct salvage s = {.env = env, .hooks = hooks};
    int status = find_segments(env, &list, err) < 0 ? vv_error_code(err) : 0;
    if (status == 0 && replaces) status = object_create(env, OBJECT_LOG, list.next_id, &s.out, err);
    if (status == 0 && replaces) status = object_sync(s.out, err);
    for (size_t i = 0; status == 0 && i < list.segments.len; i++)
        status = take_segment(&s, &list.segments.at[i], err);
    if (status == 0) status = end_gap(&s, 0, err);
    if (status == 0 && replaces) status = list_anew(env, s.out, list.next_id, err);
    object_close(s.out);
    buf_free(&s.scratch);
    VEC_FREE(&list.segments);
    return status;
}

/* ---- Appending ---- */

static int ignore_gap(void *context, uint64_t segment, int64_t after, int64_t before,
                      vv_error *err) {
    (void)context, (void)segment, (void)after, (void)before, (void)err;
    return 0;
}

/* The last segment is about to get a successor, so the list needs its length. */
static int measure_last(struct env *env, struct segment_list *list, vv_error *err) {
    if (list->segments.len == 0) return 0;
    struct segment *const last = &list->segments.at[list->segments.len - 1];
    struct salvage s = {.env = env, .hooks = &(struct salvage_hooks){.on_gap = ignore_gap}};
    if (take_segment(&s, last, err) < 0) return vv_error_code(err);
    last->length = VV_MAX(s.expected, s.synced);
    return 0;
}

static int append_and_sync(struct object *o, const struct wal_record *record,
                           struct record_header header, vv_error *err) {
    struct buf scratch = {0};
    const struct frame frame = record_encode(record, header, &scratch);
    const int status = scratch.failed ? vv_fail_memory(err) : object_append(o, &frame, NULL, err);
    buf_free(&scratch);
    return status < 0 ? status : object_sync(o, err);
}

/* The mark keeps the record from passing for a torn tail. */
static int write_segment(struct env *env, const struct segment *segment,
                         const struct wal_record *record, vv_error *err) {
    struct object *o = NULL;
    const bool is_written =
        object_create(env, OBJECT_LOG, segment->id, &o, err) == 0 &&
        append_and_sync(o, record, (struct record_header){segment->epoch, 0}, err) == 0 &&
        append_and_sync(o, &(struct wal_record){.type = RECORD_TYPE_MARK},
                        (struct record_header){segment->epoch, object_size(o)}, err) == 0 &&
        env->ops->sync_names(env, err) == 0;
    object_close(o);
    return is_written ? 0 : vv_error_code(err);
}

int wal_salvage_append(struct env *env, const struct wal_record *record, vv_error *err) {
    struct segment_list list = {0};
    const int has_list = find_segments(env, &list, err);
    const struct segment added = {.id = list.next_id++, .epoch = list.epoch};
    int status = has_list < 0 ? has_list : measure_last(env, &list, err);
    if (status == 0) status = write_segment(env, &added, record, err);
    /* Without the list, every segment counts. */
    if (status == 0 && has_list)
        status = VEC_PUSH(&list.segments, added) ? segment_list_save(env, &list, 0, err)
                                                 : vv_fail_memory(err);
    VEC_FREE(&list.segments);
    return status;
}
