#include "cluster/master/damaged_log.h"

#include "base/cursor.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "region/set_state.h"
#include "wal/salvage.h"

struct reading {
    struct dedup_records dedup_records;
    struct buf prepared; /* The body of the last record so far, if that is undecided. */
};

static int keep_dedup_record(struct reading *r, vv_slice note, int64_t time, vv_error *err) {
    return note.len > 0 ? dedup_records_replay(&r->dedup_records, note, time, err) : 0;
}

/* The outcome of a batch is lost with what followed it, and the repair reports that span of time.
 */
static int note_gap(void *context, uint64_t segment, int64_t after, int64_t before, vv_error *err) {
    (void)segment, (void)after, (void)before, (void)err;
    buf_clear(&((struct reading *)context)->prepared);
    return 0;
}

static int note_record(void *context, const struct wal_record *record, vv_error *err) {
    struct reading *const r = context;
    struct cursor c = cursor_over(record->body);
    if (record->type == RECORD_NOTED &&
        keep_dedup_record(r, cursor_sized(&c), record->time, err) < 0)
        return vv_error_code(err);
    buf_set(&r->prepared, record->type == RECORD_PREPARED ? record->body : SLICE_EMPTY);
    return buf_check(&r->prepared, err);
}

static int settle_prepared(struct writer_id *writer, struct env *env, struct reading *r,
                           vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&r->prepared));
    struct decision_id id;
    vv_slice dedup_record = SLICE_EMPTY;
    int64_t time = 0;
    if (decision_get_note(cursor_sized(&c), &id, &dedup_record, err) < 0 ||
        decision_force(writer, id, &time, err) < 0)
        return vv_error_code(err);
    if (time == 0 || (dedup_record.len == 0 && c.rest.len == 0)) return 0;
    struct buf body = {0};
    /* Only the leader's part has a dedup record. */
    if (dedup_record.len > 0) buf_put_sized(&body, dedup_record);
    buf_put(&body, c.rest);
    const struct wal_record record = {dedup_record.len > 0 ? RECORD_NOTED : RECORD_BATCH, time,
                                      buf_slice(&body)};
    const bool is_logged = buf_check(&body, err) == 0 && wal_salvage_append(env, &record, err) == 0;
    buf_free(&body);
    return is_logged ? keep_dedup_record(r, dedup_record, time, err) : vv_error_code(err);
}

int damaged_log_settle(struct writer_id *writer, uint64_t node, struct env *env, vv_error *err) {
    struct reading r = {0};
    dedup_records_init(&r.dedup_records);
    const bool is_done =
        dedup_records_load(&r.dedup_records, writer->pool, node, err) >= 0 &&
        wal_salvage(env, &(struct salvage_hooks){&r, note_gap, note_record}, false, err) == 0 &&
        (r.prepared.len == 0 || settle_prepared(writer, env, &r, err) == 0) &&
        dedup_records_save(&r.dedup_records, r.dedup_records.flushed, writer, node, err) == 0;
    buf_free(&r.prepared);
    dedup_records_destroy(&r.dedup_records);
    return is_done ? 0 : vv_error_code(err);
}
