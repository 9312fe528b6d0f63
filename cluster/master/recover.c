#include "cluster/master/recover.h"

#include "base/cursor.h"
#include "base/env/clock.h"
#include "cluster/metastore/decisions.h"
#include "cluster/metastore/dedup_records.h"
#include "cluster/regionserver/shared_store.h"
#include "cluster/storage/env_rados.h"
#include "cluster/storage/fencing.h"
#include "region/set_state.h"
#include "wal/salvage.h"

#define CACHE_BYTES (16 * VV_MIB)

static bool lacks_any(object_ids *alive, const node_list *nodes) {
    for (size_t i = 0; i < nodes->len; i++)
        if (!object_ids_have(alive, nodes->at[i].id)) return true;
    return false;
}

/* The membership is read before the leases. A node takes its lease before it joins, so one that is
 * in the first list and not in the second has lost it. */
int recover_fence_dead(struct writer_id *writer, struct lease *lease, node_list *out,
                       vv_error *err) {
    node_list nodes = {0};
    object_ids alive = {0};
    if (out) out->len = 0;
    int status = membership_list(writer->pool, &nodes, err);
    if (status == 0) status = lease_list(lease, false, &alive, err);
    /* This runs five times a second, so it pays for an exact list only to confirm a death. */
    if (status == 0 && lacks_any(&alive, &nodes)) status = lease_list(lease, true, &alive, err);
    for (size_t i = 0; status == 0 && i < nodes.len; i++) {
        if (object_ids_have(&alive, nodes.at[i].id)) continue;
        /* Also if it is marked as fenced, since whoever did that may have died half way. */
        status = fence_node(writer, nodes.at[i].id, err);
        if (status == 0 && out && !VEC_PUSH(out, nodes.at[i])) status = vv_fail_memory(err);
    }
    VEC_FREE(&nodes);
    VEC_FREE(&alive);
    return status;
}

/* The dead node's regions and log, opened in this process. */
struct dead_node {
    struct shared_store shared;
    struct dedup_records dedup_records;
};

static struct dead_node *dead_node_of(void *shared) {
    return VV_CONTAINER(shared, struct dead_node, shared);
}

static int replay_dedup_record(void *shared, vv_slice note, int64_t time, vv_error *err) {
    return dedup_records_replay(&dead_node_of(shared)->dedup_records, note, time, err);
}

static int keep_dedup_records(void *shared, int64_t flushed, vv_error *err) {
    struct dead_node *const s = dead_node_of(shared);
    return dedup_records_save(&s->dedup_records, flushed, s->shared.writer, s->shared.sharing.node,
                              err);
}

static int settle_prepared(struct dead_node *s, vv_error *err) {
    struct region_set *const set = s->shared.db->regions;
    vv_slice note = SLICE_EMPTY;
    vv_slice dedup_record = SLICE_EMPTY;
    struct decision_id id;
    int64_t time = 0;
    if (!shared_find_prepared(set, &note)) return 0;
    if (decision_get_note(note, &id, &dedup_record, err) < 0 ||
        decision_force(s->shared.writer, id, &time, err) < 0)
        return vv_error_code(err);
    if (time == 0) return 0;
    if (shared_commit_prepared(set, time, dedup_record, err) < 0) return vv_error_code(err);
    return dedup_record.len > 0 ? dedup_records_replay(&s->dedup_records, dedup_record, time, err)
                                : 0;
}

static int replay(struct dead_node *s, const struct recovery *how, int64_t upper_bound,
                  vv_error *err) {
    struct shared_store *const shared = &s->shared;
    shared->sharing.owns_unassigned = how->is_exclusive;
    shared->sharing.replay_note = replay_dedup_record;
    shared->sharing.keep_notes = keep_dedup_records;
    const struct varve_options options = {.cache_bytes = CACHE_BYTES};
    const struct embedding embedding = {.work = EMBEDDED_INLINE, .key = how->key};
    if (dedup_records_load(&s->dedup_records, how->writer->pool, shared->sharing.node, err) < 0 ||
        shared_store_open(shared, &options, embedding, err) < 0)
        return vv_error_code(err);
    struct region_set *const set = shared->db->regions;
    /* The log may have cells of a region that did not load. */
    if (shared_check_loaded(set, err) < 0 || settle_prepared(s, err) < 0) return vv_error_code(err);
    clock_raise(shared_clock(set), upper_bound);
    if (shared_hand_over(set, NULL, 0, 0, err) < 0) return vv_error_code(err);
    return keep_dedup_records(shared, region_set_last_commit(set), err);
}

int recover_node(const struct recovery *how, const struct node_record *dead, vv_error *err) {
    struct writer_id *const writer = how->writer;
    if (!role_has_regions(dead->role)) return fence_and_remove_node(writer, dead->id, err);
    struct dead_node s = {0};
    int64_t upper_bound = 0;
    dedup_records_init(&s.dedup_records);
    /* Clearing the upper bound marks the replay as done, before any of the log is removed. */
    const bool is_done =
        shared_store_init(&s.shared, writer, dead->id, err) == 0 &&
        membership_get_upper_bound(writer->pool, dead->id, &upper_bound, err) == 0 &&
        (upper_bound == 0 || replay(&s, how, upper_bound, err) == 0) &&
        membership_set_upper_bound(writer, dead->id, 0, err) == 0 &&
        env_rados_remove_log(s.shared.env, err) == 0 &&
        fence_and_remove_node(writer, dead->id, err) == 0;
    shared_store_close(&s.shared);
    dedup_records_destroy(&s.dedup_records);
    if (is_done) return 0;
    return vv_wrap(err, "recover the %s that was at %s", role_name(dead->role),
                   dead->endpoint.text);
}

/* ---- A damaged log ---- */

struct reading {
    struct dedup_records dedup_records;
    struct buf prepared; /* The body of the last record so far, if that is undecided. */
};

static int keep_dedup_record(struct reading *r, vv_slice note, int64_t time, vv_error *err) {
    return note.len > 0 ? dedup_records_replay(&r->dedup_records, note, time, err) : 0;
}

/* The gap may hold a prepared batch's outcome. The repair reports its span of time as lost.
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

static int append_if_committed(struct writer_id *writer, struct env *env, struct reading *r,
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
        (r.prepared.len == 0 || append_if_committed(writer, env, &r, err) == 0) &&
        dedup_records_save(&r.dedup_records, r.dedup_records.flushed, writer, node, err) == 0;
    buf_free(&r.prepared);
    dedup_records_destroy(&r.dedup_records);
    return is_done ? 0 : vv_error_code(err);
}
