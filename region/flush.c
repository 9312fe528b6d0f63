/* Writes the memstores to sorted files, and then drops the log that they came from. */
#include "base/thread_pool.h"
#include "region/catalog_table.h"
#include "region/commit.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/set_state.h"

enum {
    MAX_GROUP = 32
};

int flush_memstore(const struct varve_table *t, const struct region *r, uint32_t family,
                   const struct memstore *cells, int64_t through, struct family_change *out,
                   vv_error *err) {
    const size_t older_runs = r->families[family].live.len;
    const struct rewrite job = {
        .origin = {.through = through},
        .input = older_runs == 0 ? LIFESPANS_WHOLE : LIFESPANS_NEWER_PART,
    };
    struct iter_scope scope = scope_of_all(r->end_row);
    out->replaced = (struct run_window){.first = older_runs};
    return table_rewrite(t, r, family, job, memstore_iter(cells, &scope), &out->files, err);
}

static int flush_region(struct varve_table *t, size_t index, int64_t through, vv_error *err) {
    const struct region *const r = t->regions.at[index];
    if (r->is_remote || r->through >= through) return 0;
    struct family_change changes[VARVE_MAX_FAMILIES] = {0};
    const uint32_t family_count = t->schema->family_count;
    bool has_files = false;
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < family_count; i++) {
        const struct memstore *const cells = t->memory[i].frozen;
        if (cells) status = flush_memstore(t, r, i, cells, through, &changes[i], err);
        has_files |= changes[i].files.live || changes[i].files.history;
    }
    if (status == 0) return has_files ? layout_change(t, index, changes, through, err) : 0;
    for (uint32_t i = 0; i < family_count; i++) rewritten_release(&changes[i].files, true);
    return status;
}

/* Tables that are flushed at once, under one hold of layout_mu. They share nothing that it
 * guards. */
struct flush_group {
    int64_t through;
    size_t count;
    struct varve_table *tables[MAX_GROUP];
    vv_error results[MAX_GROUP];
};

static void flush_table(void *context, size_t item) {
    struct flush_group *const g = context;
    struct varve_table *const t = g->tables[item];
    vv_error *const err = &g->results[item];
    int status = 0;
    /* After a flush that failed, a released table may have frozen cells, but no region for them. */
    for (size_t i = 0; status == 0 && !t->is_released && i < t->regions.len; i++)
        status = flush_region(t, i, g->through, err);
    err->code = status < 0 ? vv_wrap(err, "flush table '%s'", t->schema->name) : 0;
}

static int take_result(void *context, size_t item, vv_error *err) {
    const vv_error *const result = &((struct flush_group *)context)->results[item];
    return result->code < 0 ? vv_fail_as(err, result) : 0;
}

static bool has_frozen_cells(const struct varve_table *t) {
    for (uint32_t i = 0; i < t->schema->family_count; i++)
        if (t->memory[i].frozen) return true;
    return false;
}

/* Takes the tables from *next_id on that have cells to flush. Each of many clones may have a few,
 * which cost little but the wait for several syncs, so clones go together. */
static void fill_group(struct region_set *set, uint32_t *next_id, struct flush_group *g) {
    struct varve_table *t = NULL;
    for (g->count = 0; g->count < MAX_GROUP && (t = region_set_table(set, *next_id)) != NULL;
         ++*next_id) {
        if (!has_frozen_cells(t)) continue;
        if (g->count > 0 && !(t->parent && g->tables[0]->parent)) return;
        g->tables[g->count++] = t;
    }
}

static int flush_tables(struct region_set *set, int64_t through, vv_error *err) {
    struct flush_group g = {.through = through};
    struct thread_pool *pool = NULL;
    const bool may_use_threads = set->options.has_threads && !set->options.sharing;
    int status = 0;
    for (uint32_t id = CATALOG_TABLE + 1; status == 0 && region_set_table(set, id);) {
        fill_group(set, &id, &g);
        if (!pool && g.count > 1 && may_use_threads) pool = thread_pool_new(THREAD_POOL_WAITS);
        pthread_mutex_lock(&set->layout_mu);
        status = thread_pool_run(
            pool, &(struct thread_pool_job){&g, g.count, flush_table, take_result}, err);
        pthread_mutex_unlock(&set->layout_mu);
    }
    thread_pool_free(pool);
    return status;
}

/* With `freezing` the active memstores become the frozen ones; without, the frozen ones go. */
static void shift_memstores_locked(struct region_set *set, bool freezing) {
    for (size_t i = 0; i < set->tables.len; i++) {
        struct varve_table *const t = set->tables.at[i];
        for (uint32_t family = 0; family < t->schema->family_count; family++) {
            struct family_memory *const memory = &t->memory[family];
            memory->frozen = freezing ? atomic_exchange(&memory->active, NULL) : NULL;
        }
    }
}

static int freeze(struct region_set *set, vv_error *err) {
    /* The first commit after the roll has to wait until the old segment is synced, so do most of
     * that now. */
    if (commit_sync_log(set, err) < 0) return vv_error_code(err);
    struct generation *const fresh = generation_new();
    if (!fresh) return vv_fail_memory(err);
    pthread_mutex_lock(&set->commit_mu);
    set->active->through = set->last_commit;
    set->active->log_boundary = wal_roll(set->wal);
    pthread_mutex_lock(&set->state_mu);
    shift_memstores_locked(set, true);
    set->frozen = set->active;
    set->active = fresh;
    pthread_mutex_unlock(&set->state_mu);
    set->fullness = 0;
    pthread_mutex_unlock(&set->commit_mu);
    workers_announce_room(&set->workers);
    return 0;
}

/* Replaying the log also restores the clock, and in a cluster the change index's entries and the
 * dedup records. Those must be stored elsewhere before the log is trimmed. */
static int save_log_side_effects(struct region_set *set, int64_t through, vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    if (!sharing) return region_set_save_root(set, through, err);
    if (shared_publish_seconds(set, err) < 0) return vv_error_code(err);
    return sharing->keep_notes ? sharing->keep_notes(sharing->context, through, err) : 0;
}

static int enter_logged_clones(struct region_set *set, vv_error *err) {
    pthread_mutex_lock(&set->layout_mu);
    const int status = catalog_enter_logged_clones(set, err);
    pthread_mutex_unlock(&set->layout_mu);
    return status;
}

/* After a failure, running it again carries on where it stopped. */
static int flush_frozen(struct region_set *set, vv_error *err) {
    struct generation *const frozen = set->frozen;
    /* The log first, or a power cut could keep one region's part of a batch and not another's. */
    if (region_set_check_running(set, err) < 0 || commit_sync_log(set, err) < 0 ||
        enter_logged_clones(set, err) < 0)
        return vv_error_code(err);
    if (flush_tables(set, frozen->through, err) < 0) return vv_error_code(err);
    if (save_log_side_effects(set, frozen->through, err) < 0) return vv_error_code(err);
    /* Set before the trim, which may take effect even if it fails. No later root may then claim the
     * earlier time. */
    set->flushed = frozen->through;
    if (wal_trim(set->wal, frozen->log_boundary, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&set->state_mu);
    shift_memstores_locked(set, false);
    set->frozen = NULL;
    pthread_mutex_unlock(&set->state_mu);
    generation_release(frozen);
    return 0;
}

/* In a cluster, last_commit also rises by other nodes' commits. `flushed` has to follow, since
 * compactions and merges go by it. */
static bool has_unflushed(struct region_set *set) {
    return wal_bytes(set->wal) > 0 || (set->options.sharing && set->flushed < set->last_commit);
}

int region_set_flush(struct region_set *set, vv_error *err) {
    if (!set->wal) return 0;
    pthread_mutex_lock(&set->flush_mu);
    int status = set->frozen ? flush_frozen(set, err) : 0;
    if (status == 0 && has_unflushed(set)) {
        status = freeze(set, err);
        if (status == 0) status = flush_frozen(set, err);
    }
    pthread_mutex_unlock(&set->flush_mu);
    workers_wake_compactor(&set->workers);
    return status;
}
