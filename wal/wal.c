#include "wal/wal.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/env/object.h"
#include "wal/record.h"
#include "wal/segments.h"

#define NO_RECORD INT64_MAX

enum {
    MAX_KEPT_SCRATCH = 1 << 20,
    /* Padding the file with zeros spares each sync a change of its size. But it doubles what is
     * written, so it is only for a long run of small syncs. */
    SMALL_SYNC_BYTES = 64 << 10,
    SMALL_SYNCS_TO_PAD = 16,
    PAD_BYTES = 512 << 10,
};

struct wal {
    struct env *env;
    _Atomic uint64_t bytes;
    /* When the oldest record that is not durable was appended, or NO_RECORD. Set under `mu`. */
    _Atomic int64_t oldest_unsynced_ns;

    pthread_mutex_t mu; /* Guards the rest. */
    pthread_cond_t sync_ended;
    struct segment_list list;
    struct object *current; /* The last segment, or NULL if this process has yet to make one. */
    bool retired;           /* `current` takes no more records. */
    uint64_t synced_offset; /* In `current`. */
    uint64_t marked_offset; /* The highest synced offset that a record in `current` tells of. */
    uint64_t appended;      /* These two count the caller's records since opening. */
    uint64_t synced;
    bool syncing; /* From wal_begin_sync to wal_end_sync. That sync covers: */
    uint64_t syncing_records;
    uint64_t syncing_offset;
    int64_t oldest_waiting_ns; /* Of the oldest record that no running sync covers. */
    uint64_t small_syncs;      /* How many of the latest syncs were small. */
    vv_error sync_failure;     /* Its code is 0 until there is one. */
    struct buf scratch;
};

int wal_create(struct env *env, vv_error *err) {
    return segment_list_save(env, &(struct segment_list){.next_id = 1}, 0, err);
}

static int recover(struct wal *w, wal_replayer *replay, void *context, vv_error *err) {
    if (segment_list_load(w->env, &w->list, err) < 0) return vv_error_code(err);
    for (size_t i = 0; i < w->list.segments.len; i++) {
        struct segment *segment = &w->list.segments.at[i];
        const bool is_last = i + 1 == w->list.segments.len;
        if (segment_replay(w->env, segment, is_last, replay, context, err) < 0)
            return vv_error_code(err);
        w->bytes += segment->length;
    }
    w->list.epoch++;
    return segment_list_sweep(w->env, &w->list, err);
}

int wal_open(struct env *env, wal_replayer *replay, void *context, struct wal **out,
             vv_error *err) {
    struct wal *w = calloc(1, sizeof *w);
    if (!w) return vv_fail_memory(err);
    w->env = env;

    w->oldest_unsynced_ns = w->oldest_waiting_ns = NO_RECORD;
    pthread_mutex_init(&w->mu, NULL);
    pthread_cond_init(&w->sync_ended, NULL);
    if (recover(w, replay, context, err) < 0) {
        wal_close(w);
        return vv_error_code(err);
    }
    *out = w;
    return 0;
}

void wal_close(struct wal *w) {
    if (!w) return;
    object_close(w->current);
    VEC_FREE(&w->list.segments);
    buf_free(&w->scratch);
    pthread_cond_destroy(&w->sync_ended);
    pthread_mutex_destroy(&w->mu);
    free(w);
}

static void begin_sync_locked(struct wal *w) {
    w->syncing = true;
    w->syncing_records = w->appended;
    w->syncing_offset = object_size(w->current);
    w->oldest_waiting_ns = NO_RECORD;
    const bool is_small = w->syncing_offset - w->synced_offset <= SMALL_SYNC_BYTES;
    w->small_syncs = is_small ? w->small_syncs + 1 : 0;
    if (w->small_syncs >= SMALL_SYNCS_TO_PAD && !w->retired) object_pad(w->current, PAD_BYTES);
}

int wal_begin_sync(struct wal *w, vv_error *err) {
    if (!w) return 0;
    pthread_mutex_lock(&w->mu);
    const uint64_t wanted = w->appended;
    while (w->syncing && w->synced < wanted) pthread_cond_wait(&w->sync_ended, &w->mu);
    int status = w->synced < wanted;
    if (status > 0 && w->sync_failure.code) status = vv_fail_as(err, &w->sync_failure);
    if (status > 0) begin_sync_locked(w);
    pthread_mutex_unlock(&w->mu);
    return status;
}

int wal_end_sync(struct wal *w, int status, vv_error *err) {
    /* Without the lock, so that appends go on and the next sync covers them all. `current` is not
     * replaced while it has unsynced records. */
    if (status == 0) status = object_sync(w->current, err);
    pthread_mutex_lock(&w->mu);
    w->syncing = false;
    if (status < 0) {
        vv_error_prefix(err, "the store takes no writes until it is opened again");
        w->sync_failure = *err;
    } else {
        w->synced = w->syncing_records;
        w->synced_offset = w->syncing_offset;
        w->oldest_unsynced_ns = w->oldest_waiting_ns;
    }
    pthread_cond_broadcast(&w->sync_ended);
    pthread_mutex_unlock(&w->mu);
    return status;
}

/* The list is about to vouch for the segment's length, so all of it must be durable. */
static void close_retired_locked(struct wal *w) {
    VV_ASSERT(w->synced == w->appended);
    w->list.segments.at[w->list.segments.len - 1].length =
        VV_MAX(w->synced_offset, (uint64_t)HEADER_BYTES);
    object_close(w->current);
    w->current = NULL;
    w->retired = false;
}

static int start_segment_locked(struct wal *w, vv_error *err) {
    const struct segment segment = {w->list.next_id++, w->list.epoch, HEADER_BYTES};
    struct object *o = NULL;
    if (!VEC_RESERVE(&w->list.segments, w->list.segments.len + 1)) return vv_fail_memory(err);
    if (object_create(w->env, OBJECT_LOG, segment.id, &o, err) < 0) return vv_error_code(err);
    int status = object_sync(o, err);
    if (status == 0) status = w->env->ops->sync_names(w->env, err);
    bool may_be_listed = false;
    if (status == 0) {
        w->list.segments.at[w->list.segments.len++] = segment;
        status = segment_list_save(w->env, &w->list, 0, err);
        if (status < 0) w->list.segments.len--;
        may_be_listed = status != -ENOSPC;
    }
    if (status < 0) {
        object_close(o);
        if (!may_be_listed) object_remove(w->env, OBJECT_LOG, segment.id);
        return status;
    }
    w->current = o;
    w->synced_offset = w->marked_offset = 0;
    w->bytes += segment.length;
    return 0;
}

static int write_locked(struct wal *w, const struct wal_record *record, vv_error *err) {
    const struct record_header header = {w->list.epoch, w->synced_offset};
    const struct frame frame = record_encode(record, header, &w->scratch);
    if (buf_check(&w->scratch, err) < 0) return vv_error_code(err);
    struct extent where;
    const int status = object_append(w->current, &frame, &where, err);
    if (w->scratch.capacity > MAX_KEPT_SCRATCH) buf_free(&w->scratch);
    if (status < 0) {
        w->retired = true;
        return status;
    }
    w->marked_offset = header.synced;
    w->list.segments.at[w->list.segments.len - 1].length += where.size;
    w->bytes += where.size;
    return 0;
}

static void count_appended_locked(struct wal *w) {
    w->appended++;
    if (w->oldest_waiting_ns != NO_RECORD) return;
    w->oldest_waiting_ns = w->env->ops->steady_ns(w->env);
    if (w->oldest_unsynced_ns == NO_RECORD) w->oldest_unsynced_ns = w->oldest_waiting_ns;
}

int wal_append(struct wal *w, const struct wal_record *record, vv_error *err) {
    VV_ASSERT(record->type != RECORD_TYPE_MARK);
    pthread_mutex_lock(&w->mu);
    int status = w->sync_failure.code ? vv_fail_as(err, &w->sync_failure) : 0;
    if (status == 0 && w->retired && w->synced < w->appended) status = WAL_SYNC_FIRST;
    if (status == 0 && w->retired) close_retired_locked(w);
    if (status == 0 && !w->current) status = start_segment_locked(w, err);
    if (status == 0) status = write_locked(w, record, err);
    if (status == 0) count_appended_locked(w);
    pthread_mutex_unlock(&w->mu);
    return status;
}

int64_t wal_unsynced_age_ns(struct wal *w) {
    const int64_t oldest_ns = w ? w->oldest_unsynced_ns : NO_RECORD;
    return oldest_ns == NO_RECORD ? 0 : w->env->ops->steady_ns(w->env) - oldest_ns;
}

int wal_mark_synced(struct wal *w, vv_error *err) {
    pthread_mutex_lock(&w->mu);
    const bool writable = w->current && !w->retired && !w->sync_failure.code;
    int status = 0;
    if (writable && w->marked_offset < w->synced_offset)
        status = write_locked(w, &(struct wal_record){.type = RECORD_TYPE_MARK}, err);
    pthread_mutex_unlock(&w->mu);
    return status;
}

uint64_t wal_roll(struct wal *w) {
    pthread_mutex_lock(&w->mu);
    w->retired = w->current != NULL;
    const uint64_t boundary = w->list.next_id;
    pthread_mutex_unlock(&w->mu);
    return boundary;
}

static int trim_locked(struct wal *w, uint64_t boundary, uint64_t *dropped_from, vv_error *err) {
    if (w->retired && w->list.segments.at[w->list.segments.len - 1].id < boundary)
        close_retired_locked(w);
    size_t dropped = 0;
    while (dropped < w->list.segments.len && w->list.segments.at[dropped].id < boundary) dropped++;
    if (dropped == 0) return 0;
    if (segment_list_save(w->env, &w->list, dropped, err) < 0) return vv_error_code(err);

    *dropped_from = w->list.segments.at[0].id;
    w->list.segments.len -= dropped;
    memmove(w->list.segments.at, w->list.segments.at + dropped,
            w->list.segments.len * sizeof(struct segment));
    return 0;
}

int wal_trim(struct wal *w, uint64_t boundary, vv_error *err) {
    uint64_t dropped_from = boundary;
    pthread_mutex_lock(&w->mu);
    const int status = trim_locked(w, boundary, &dropped_from, err);
    uint64_t bytes = 0;
    for (size_t i = 0; i < w->list.segments.len; i++) bytes += w->list.segments.at[i].length;
    w->bytes = bytes;
    pthread_mutex_unlock(&w->mu);
    /* Unlocked, because freeing a large file takes a while. */
    for (uint64_t id = dropped_from; id < boundary; id++) object_remove(w->env, OBJECT_LOG, id);
    return status;
}

static int accept_any(void *context, const struct wal_record *record, bool was_synced,
                      vv_error *err) {
    (void)context, (void)record, (void)was_synced, (void)err;
    return WAL_ACCEPT;
}

/* Returns whether there is such a segment, and gives it up to where it is synced. */
static bool get_synced_part(struct wal *w, size_t index, struct segment *out) {
    pthread_mutex_lock(&w->mu);
    const bool exists = index < w->list.segments.len;
    if (exists) *out = w->list.segments.at[index];
    if (w->current && index + 1 == w->list.segments.len) out->length = w->synced_offset;
    pthread_mutex_unlock(&w->mu);
    return exists;
}

int wal_verify(struct wal *w, uint64_t *segment, vv_error *err) {

    struct segment part;
    for (size_t i = 0; get_synced_part(w, i, &part); i++) {
        *segment = part.id;
        if (segment_replay(w->env, &part, false, accept_any, NULL, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

uint64_t wal_bytes(struct wal *w) {
    return w ? w->bytes : 0;
}
