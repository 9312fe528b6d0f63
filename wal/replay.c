#include "wal/replay.h"

#include <inttypes.h>

#include "base/env/object.h"
#include "wal/record.h"

enum {
    WALK_ON = 0,
    WALK_STOP = 1,
};

struct replay {
    const struct wal_hooks *hooks;
    uint64_t epoch;
    uint64_t synced;   /* Every record below this offset must be sound. */
    uint64_t limit;    /* No record at or beyond this one counts. */
    uint64_t replayed; /* Where the next record must start. */
};

static int decode(const struct replay *r, const struct frame *frame, struct extent where,
                  struct wal_record *record, struct record_stamp *stamp, vv_error *err) {
    if (record_decode(frame, record, stamp) && stamp->epoch == r->epoch) return 0;
    return vv_fail(err, -EBADMSG, "malformed record at byte %" PRIu64, where.offset);
}

/* Sees the records beyond a gap too: only they can tell that the gap had been synced. */
static int note_synced(void *context, const struct frame *frame, struct extent where,
                       vv_error *err) {
    struct replay *r = context;
    struct wal_record record;
    struct record_stamp stamp;
    if (decode(r, frame, where, &record, &stamp, err) < 0) return vv_error_code(err);
    r->synced = VV_MAX(r->synced, stamp.synced);
    return WALK_ON;
}

static int replay_record(void *context, const struct frame *frame, struct extent where,
                         vv_error *err) {
    struct replay *r = context;
    if (where.offset != r->replayed || where.offset >= r->limit) return WALK_STOP;
    struct wal_record record;
    struct record_stamp stamp;
    if (decode(r, frame, where, &record, &stamp, err) < 0) return vv_error_code(err);
    if (record.type != RECORD_TYPE_MARK) {
        const bool was_synced = where.offset < r->synced;
        const int verdict = r->hooks->replay(r->hooks->context, &record, was_synced, err);
        if (verdict < 0) return vv_wrap(err, "record at byte %" PRIu64, where.offset);
        if (verdict == WAL_REJECT) return WALK_STOP;
    }
    r->replayed += where.size;
    return WALK_ON;
}

static int replay_object(struct object *o, struct segment *segment, bool is_last,
                         const struct wal_hooks *hooks, vv_error *err) {
    struct replay r = {
        .hooks = hooks,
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
    /* After a kill the records may be in memory only, and they are about to be seen. */
    return is_last ? object_sync(o, err) : 0;
}

int segment_replay(struct env *env, struct segment *segment, bool is_last,
                   const struct wal_hooks *hooks, vv_error *err) {
    struct object *o = NULL;
    if (object_open(env, OBJECT_LOG, segment->id, &o, err) < 0) return vv_error_code(err);
    const int status = replay_object(o, segment, is_last, hooks, err);
    object_close(o);
    const struct object_name name = object_name(OBJECT_LOG, segment->id);
    return status < 0 ? vv_wrap(err, "replay %s", name.text) : 0;
}
