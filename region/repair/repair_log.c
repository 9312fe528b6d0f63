/* Replaces a damaged log by its sound records, and records the gaps as losses. */
#include "base/env/wrapper.h"
#include "region/cell/mutation.h"
#include "region/repair/repair_state.h"
#include "region/set_state.h"
#include "wal/salvage.h"
#include "wal/wal.h"

static bool note_tables(object_ids *tables, const struct wal_record *record) {
    struct cursor c = cursor_over(record->body);
    if (record->type == RECORD_NOTED) (void)cursor_sized(&c);
    while ((record->type == RECORD_BATCH || record->type == RECORD_NOTED) && cursor_more(&c)) {
        const uint64_t table = mutation_get(&c).table;
        if (object_ids_have(tables, table)) continue;
        if (!VEC_PUSH(tables, table)) return false;
        VEC_SORT(tables, object_compare_ids);
    }
    return true;
}

static int note_record(void *context, const struct wal_record *record, bool was_synced,
                       vv_error *err) {
    (void)was_synced;
    struct log_summary *summary = context;
    if (summary->first == 0) summary->first = record->time;
    summary->last = record->time;
    if (record->type == RECORD_CLONE) buf_put_sized(&summary->clones, record->body);
    return note_tables(&summary->tables, record) && !summary->clones.failed ? WAL_ACCEPT
                                                                            : vv_fail_memory(err);
}

static int replay(struct env *env, struct log_summary *summary, vv_error *err) {
    struct env *const untouched = env_read_only_new(env);
    if (!untouched) return vv_fail_memory(err);
    struct wal *w = NULL;
    summary->first = summary->last = 0;
    buf_clear(&summary->clones);
    const int status = wal_open(untouched, note_record, summary, &w, err);
    wal_close(w);
    untouched->ops->destroy(untouched);
    return status;
}

struct log_salvage {
    struct repair_state *repair;
    int64_t flushed;
};

static int note_gap(void *context, uint64_t segment, int64_t after, int64_t before, vv_error *err) {
    const struct log_salvage *s = context;
    struct repair_state *const state = s->repair;
    const struct loss loss = {.kind = LOSS_COMMITS,
                              .from = VV_MAX(after, s->flushed) + 1,
                              .newest = before ? before - 1 : VARVE_FOREVER,
                              .until = VARVE_FOREVER};
    if (loss.newest < loss.from) return 0;
    if (repair_note(state, OBJECT_LOG, segment, &loss, err, "records are lost") < 0)
        return vv_error_code(err);
    /* Store the loss at once: when the log has been replaced, nothing else tells of the gap. */
    return state->is_dry ? 0
                         : loss_records_save(state->file_options.env, &state->loss_records, err);
}

static int set_aside(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)size;
    return repair_set_aside(context, OBJECT_LOG, id, err);
}

static int salvage(struct repair_state *state, int64_t flushed, const vv_error *flaw,
                   vv_error *err) {
    if (repair_note(state, OBJECT_LOG_LIST, 0, NULL, err, "%s", flaw->msg) < 0 ||
        object_list(state->file_options.env, OBJECT_LOG, set_aside, state, err) < 0)
        return vv_error_code(err);
    struct log_salvage s = {state, flushed};
    return wal_salvage(state->file_options.env, &(struct salvage_hooks){&s, note_gap, NULL},
                       !state->is_dry, err);
}

int logs_repair(struct repair_state *state, int64_t flushed, struct log_summary *out,
                vv_error *err) {
    int status = replay(state->file_options.env, out, err);
    if (is_damage(status)) {
        const vv_error flaw = *err;
        status = salvage(state, flushed, &flaw, err);
        if (status == 0 && !state->is_dry) status = replay(state->file_options.env, out, err);
    }
    return status;
}
