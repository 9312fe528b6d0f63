#include "region/commit.h"

#include "region/catalog/clone_record.h"
#include "region/catalog/schema.h"
#include "region/changed_seconds.h"
#include "region/layout.h"
#include "region/set_state.h"

enum origin {
    FROM_CALLER,
    FROM_LOG, /* A flush may have taken it to some regions' files already. */
};

static int apply_one(struct region_set *set, const struct mutation *m, int64_t time,
                     enum origin origin, vv_error *err) {
    struct varve_table *const t = set->tables.at[m->table];
    if (origin == FROM_LOG) {
        const struct region *const r = table_region_of(t, m->column.row);
        if (r->is_remote || t->is_released || time <= r->through) return 0;
    }
    const struct schema_version *version = schema_version_at(t->schema_version, time);
    /* A schema that a repair has made up may begin too late. */
    if (!version || m->column.family >= version->schema->family_count) version = t->schema_version;
    const struct varve_family *const family = &version->schema->families[m->column.family];
    struct family_memory *const memory = &t->memory[m->column.family];
    if (!memory->active) memory->active = memstore_new(&set->active->arena);
    if (!memory->active) return vv_fail_memory(err);
    const struct cell cell = mutation_cell(m, family, time);
    if (cell.kind == CELL_BLOB) set->active->referenced_bytes += cell_blob_size(&cell);
    return memstore_add(memory->active, &cell, &version->gc_rules[m->column.family], err);
}

/* Enters the commit's second in the change index (changed_seconds.h). */
static int note_change(struct region_set *set, int64_t time, enum origin origin, vv_error *err) {
    uint8_t row[sizeof(uint64_t)];
    struct mutation note;
    if (!changes_note(set, time, row, &note)) return 0;
    if (!set->options.sharing) return apply_one(set, &note, time, origin, err);
    pthread_mutex_lock(&set->state_mu);
    const bool has_memory = VEC_PUSH(&set->shared.seconds, time / VV_NS_PER_S * VV_NS_PER_S);
    pthread_mutex_unlock(&set->state_mu);
    return has_memory ? 0 : vv_fail_memory(err);
}

static void measure(struct region_set *set) {
    set->fullness = VV_MAX(set->active->arena.used_bytes, set->active->logged_bytes);
}

static int apply(struct region_set *set, vv_slice batch, int64_t time, enum origin origin,
                 vv_error *err) {
    bool changes_history = batch.len == 0; /* That stands for a change of schema. */
    for (struct cursor c = cursor_over(batch); cursor_more(&c);) {
        const struct mutation m = mutation_get(&c);
        VV_ASSERT(!c.bad);
        if (apply_one(set, &m, time, origin, err) < 0) return vv_error_code(err);
        changes_history |= !set->tables.at[m.table]->schema->no_history;
    }
    if (changes_history && note_change(set, time, origin, err) < 0) return vv_error_code(err);
    set->last_commit = VV_MAX(set->last_commit, time);
    measure(set);
    return 0;
}

int commit_note_schema_locked(struct region_set *set, int64_t time, vv_error *err) {
    return apply(set, SLICE_EMPTY, time, FROM_CALLER, err);
}

static void count_logged(struct region_set *set, const struct wal_record *record) {
    set->active->logged_bytes += FRAME_OVERHEAD + record->body.len;
    measure(set);
}

/* The packs come first: replay trusts that a synced record's blobs have reached the disk. */
int commit_sync_log(struct region_set *set, vv_error *err) {
    const int leads = wal_begin_sync(set->wal, err);
    return leads <= 0 ? leads : wal_end_sync(set->wal, packs_sync(set->options.packs, err), err);
}

static int append_to_log(struct region_set *set, const struct wal_record *record, vv_error *err) {
    int status = 0;
    while ((status = wal_append(set->wal, record, err)) == WAL_SYNC_FIRST)
        if (commit_sync_log(set, err) < 0) return vv_error_code(err);
    return status;
}

int commit_log_locked(struct region_set *set, const struct wal_record *record, vv_error *err) {
    if (region_set_check_running(set, err) < 0) return vv_error_code(err);
    /* A failed append may still be replayed. Other nodes would act on this one's word that the
     * batch failed, so it stops and leaves the outcome to recovery. */
    if (append_to_log(set, record, err) < 0)
        return set->options.sharing ? region_set_stop(set, err) : vv_error_code(err);
    count_logged(set, record);
    return 0;
}

int commit_log_noted_locked(struct region_set *set, uint8_t type, int64_t time, vv_slice note,
                            vv_slice batch, vv_error *err) {
    struct buf body = {0};
    buf_put_sized(&body, note);
    buf_put(&body, batch);
    int status = buf_check(&body, err);
    if (status == 0)
        status = commit_log_locked(set, &(struct wal_record){type, time, buf_slice(&body)}, err);
    buf_free(&body);
    return status;
}

/* A table or a family may have been dropped since the batch was built. */
static int check_targets_locked(const struct region_set *set, vv_slice batch, vv_error *err) {
    for (struct cursor c = cursor_over(batch); cursor_more(&c);) {
        const struct mutation m = mutation_get(&c);
        const struct varve_table *const t = set->tables.at[m.table];
        if (table_check_exists(t, err) < 0 ||
            (m.kind >= CELL_VALUE && schema_check_writable(t->schema, m.column.family, err) < 0))
            return vv_error_code(err);
    }
    return 0;
}

int commit_at_locked(struct region_set *set, int64_t time, vv_slice note, vv_slice batch,
                     vv_error *err) {
    if (set->options.sharing) clock_raise(&set->clock, time);
    if (note.len == 0 && batch.len == 0) return 0;
    const struct wal_record record = {RECORD_BATCH, time, batch};
    if ((note.len > 0 ? commit_log_noted_locked(set, RECORD_NOTED, time, note, batch, err)
                      : commit_log_locked(set, &record, err)) < 0)
        return vv_error_code(err);
    /* After a failure the log has the whole batch and the memstores only a part, which the next
     * commit would make visible. */
    return batch.len > 0 && apply(set, batch, time, FROM_CALLER, err) < 0
               ? region_set_stop(set, err)
               : 0;
}

static int commit_with_hook_locked(struct region_set *set, vv_slice batch, struct commit_hook *hook,
                                   vv_error *err) {
    if (hook->seal(hook, batch, err) < 0) return vv_error_code(err);
    const int64_t time = hook->time ? hook->time : clock_tick(&set->clock);
    /* If the hook gave a time, another node has decided that the batch commits. This one must not
     * go on without it. */
    if (commit_at_locked(set, time, hook->note, batch, err) < 0)
        return hook->time && !set->has_stopped ? region_set_stop(set, err) : vv_error_code(err);
    if (hook->note.len > 0 || batch.len > 0) hook->logged(hook, time);
    return 0;
}

static int commit_locked(struct region_set *set, vv_slice batch, struct commit_hook *hook,
                         vv_error *err) {
    if ((set->has_schema_changes && check_targets_locked(set, batch, err) < 0) ||
        (set->options.sharing && shared_check_batch(set, batch, err) < 0))
        return vv_error_code(err);
    if (hook) return commit_with_hook_locked(set, batch, hook, err);
    if (batch.len == 0) return 0;
    return commit_at_locked(set, clock_tick(&set->clock), SLICE_EMPTY, batch, err);
}

int region_set_commit(struct region_set *set, const struct buf *batch,
                      const struct commit_guard *guard, int64_t *time, vv_error *err) {
    if (region_set_check_running(set, err) < 0 || shared_check_lease(set, err) < 0 ||
        workers_make_room(set, err) < 0)
        return vv_error_code(err);
    shared_pause(set);
    pthread_mutex_lock(&set->commit_mu);
    const uint64_t blobs_before = set->active->referenced_bytes;
    int status = guard ? guard->check(guard->context, err) : 0;
    if (status == 0) status = commit_locked(set, buf_slice(batch), guard ? guard->hook : NULL, err);
    if (status == 0) *time = set->last_commit;
    const uint64_t bytes = batch->len + set->active->referenced_bytes - blobs_before;
    pthread_mutex_unlock(&set->commit_mu);
    shared_resume(set);
    workers_notice(set);
    return status < 0 || bytes == 0 ? status : workers_limit_unsynced(set, bytes, err);
}

int region_set_sync(struct region_set *set, vv_error *err) {
    return commit_sync_log(set, err) < 0 ? vv_error_code(err) : shared_publish_seconds(set, err);
}

static bool names_a_family(const struct region_set *set, const struct mutation *m) {
    return m->table != CATALOG_TABLE && m->table < set->tables.len &&
           m->column.family < set->tables.at[m->table]->schema->family_count;
}

/* Returns an enum wal_verdict. A power cut may keep an unsynced record and yet lose a blob that it
 * refers to. */
static int check_replayed_batch(struct region_set *set, vv_slice batch, bool was_synced,
                                vv_error *err) {

    for (struct cursor c = cursor_over(batch); cursor_more(&c);) {
        const struct mutation m = mutation_get(&c);
        if (c.bad || !names_a_family(set, &m)) return vv_fail(err, -EBADMSG, "malformed batch");
        if (m.kind != CELL_BLOB || was_synced || !set->options.packs) continue;
        struct varve_blob blob;
        if (blob_name_get(m.value, &blob, err) < 0) return vv_error_code(err);
        const int is_sound = packs_is_sound(set->options.packs, &blob, err);
        if (is_sound <= 0) return is_sound < 0 ? is_sound : WAL_REJECT;
    }
    return WAL_ACCEPT;
}

static int replay_batch(struct region_set *set, const struct wal_record *record, bool was_synced,
                        vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    const bool has_note = record->type == RECORD_NOTED || record->type == RECORD_PREPARED;
    struct cursor c = cursor_over(record->body);
    const vv_slice note = has_note ? cursor_sized(&c) : SLICE_EMPTY;
    if (c.bad) return vv_fail(err, -EBADMSG, "malformed batch");
    const int verdict = check_replayed_batch(set, c.rest, was_synced, err);
    if (verdict != WAL_ACCEPT) return verdict;
    if (record->type == RECORD_PREPARED) {
        buf_set(&set->shared.prepared, record->body);
        return buf_check(&set->shared.prepared, err);
    }
    if (has_note && sharing && sharing->replay_note &&
        sharing->replay_note(sharing->context, note, record->time, err) < 0)
        return vv_error_code(err);
    return has_note && c.rest.len == 0 ? 0 : apply(set, c.rest, record->time, FROM_LOG, err);
}

/* Takes the versions and the region over. */
static int add_logged_clone(struct region_set *set, struct schema_version *versions,
                            struct region *r, vv_error *err) {
    struct varve_table *const t = set_new_table(set, r->table, versions);
    if (!t) {
        region_release(r);
        return vv_fail_memory(err);
    }
    int status = layout_append(t, r, err);
    if (status == 0 && (t->id != set->tables.len || t->depth > VARVE_MAX_CLONE_DEPTH))
        status = vv_fail(err, -EBADMSG, "clone '%s' does not fit the catalog", t->schema->name);
    if (status == 0 && !VEC_PUSH(&set->tables, t)) status = vv_fail_memory(err);
    if (status < 0) table_free(t);
    set->logged_clones += status == 0;
    set->has_schema_changes = true;
    return status;
}

static int replay_clone(struct region_set *set, const struct wal_record *record, vv_error *err) {
    struct schema_version *versions = NULL;
    struct region *r = NULL;
    if (clone_record_get(record->body, &versions, &r, err) < 0) return vv_error_code(err);
    if (r->table < set->tables.len) { /* The catalog has it. */
        schema_versions_free(versions);
        region_release(r);
    } else if (add_logged_clone(set, versions, r, err) < 0) {
        return vv_error_code(err);
    }
    return apply(set, SLICE_EMPTY, record->time, FROM_LOG, err);
}

int commit_replay(void *context, const struct wal_record *record, bool was_synced, vv_error *err) {
    struct region_set *const set = context;
    if (record->type < RECORD_BATCH || record->type > RECORD_CLONE)
        return vv_fail(err, -EBADMSG, "unknown type %u", record->type);
    if (record->type != RECORD_CLOCK && record->time > set->flushed) {
        const int verdict = record->type == RECORD_CLONE
                                ? replay_clone(set, record, err)
                                : replay_batch(set, record, was_synced, err);
        if (verdict != WAL_ACCEPT) return verdict;
    }
    if (record->type != RECORD_PREPARED) buf_clear(&set->shared.prepared);
    clock_raise(&set->clock, record->time);
    count_logged(set, record);
    return WAL_ACCEPT;
}

/* ---- System batches ---- */

enum {
    PART_BYTES = 1 << 20
};

static int commit_part(struct system_batch *batch, vv_error *err) {
    int64_t time = 0;
    int status = buf_check(&batch->mutations, err);
    if (status == 0 && batch->mutations.len > 0)
        status = region_set_commit(batch->set, &batch->mutations, NULL, &time, err);
    buf_clear(&batch->mutations);
    return status;
}

int system_batch_add(struct system_batch *batch, const struct mutation *m, vv_error *err) {
    mutation_put(&batch->mutations, m);
    return batch->mutations.len < PART_BYTES ? 0 : commit_part(batch, err);
}

int system_batch_end(struct system_batch *batch, int status, vv_error *err) {
    if (status >= 0) status = commit_part(batch, err);
    buf_free(&batch->mutations);
    return status;
}
