#include "cluster/master/damaged_log.h"

#include "base/cursor.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "region/state.h"
#include "wal/salvage.h"

struct reading {
    struct receipts receipts;
    struct buf prepared; /* The body of the last record so far, if that is undecided. */
};

static int keep_receipt(struct reading *r, vv_slice note, int64_t time, vv_error *err) {
    return note.len > 0 ? receipts_replay(&r->receipts, note, time, err) : 0;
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
    if (record->type == RECORD_NOTED && keep_receipt(r, cursor_sized(&c), record->time, err) < 0)
        return vv_error_code(err);
    buf_set(&r->prepared, record->type == RECORD_PREPARED ? record->body : SLICE_EMPTY);
    return buf_check(&r->prepared, err);
}

static int settle_prepared(struct author *author, struct env *env, struct reading *r,
                           vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&r->prepared));
    struct decision_id id;
    vv_slice receipt = SLICE_EMPTY;
    int64_t time = 0;
    if (decision_get_note(cursor_sized(&c), &id, &receipt, err) < 0 ||
        decision_force(author, id, &time, err) < 0)
        return vv_error_code(err);
    if (time == 0 || (receipt.len == 0 && c.rest.len == 0)) return 0;
    struct buf body = {0};
    /* Only the leader's part has a receipt. */
    if (receipt.len > 0) buf_put_sized(&body, receipt);
    buf_put(&body, c.rest);
    const struct wal_record record = {receipt.len > 0 ? RECORD_NOTED : RECORD_BATCH, time,
                                      buf_slice(&body)};
    const bool is_logged = buf_check(&body, err) == 0 && wal_salvage_append(env, &record, err) == 0;
    buf_free(&body);
    return is_logged ? keep_receipt(r, receipt, time, err) : vv_error_code(err);
}

int damaged_log_settle(struct author *author, uint64_t member, struct env *env, vv_error *err) {
    struct reading r = {0};
    receipts_init(&r.receipts);
    const bool is_done =
        receipts_load(&r.receipts, author->pool, member, err) >= 0 &&
        wal_salvage(env, &(struct salvage_hooks){&r, note_gap, note_record}, false, err) == 0 &&
        (r.prepared.len == 0 || settle_prepared(author, env, &r, err) == 0) &&
        receipts_save(&r.receipts, r.receipts.flushed, author, member, err) == 0;
    buf_free(&r.prepared);
    receipts_destroy(&r.receipts);
    return is_done ? 0 : vv_error_code(err);
}
