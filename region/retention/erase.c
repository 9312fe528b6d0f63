#include "region/retention/erase.h"

#include "base/env/object.h"
#include "base/thread.h"
#include "region/catalog/manifest.h"
#include "region/catalog/origin.h"
#include "region/commit.h"
#include "region/lock_checks.h"
#include "region/maintenance.h"
#include "region/set_state.h"
#include "region/time_pins.h"

#define SCAN_PATIENCE_NS (10 * VV_NS_PER_S)

enum {
    POLL_MS = 2
};

/* ---- Files that an earlier failure has left behind may hold erased cells too ---- */

struct search {
    struct region_set *set;
    enum object_kind kind;
    uint64_t first_needed_log;
    object_ids needed; /* Regions and files, in order. */
    bool has_saved_manifests;
    vv_error *err;
};

/* An empty segment stays: saving a list that names it may have failed and yet taken effect. */
static int remove_if_trimmed(void *context, uint64_t id, uint64_t size, vv_error *err) {
    const struct search *s = context;
    if (id >= s->first_needed_log || size <= HEADER_BYTES) return 0;
    return object_try_remove(s->set->env, s->kind, id, err);
}

/* Flushes, and makes sure that no log from before the call is left. */
static int remove_old_logs(struct region_set *set, vv_error *err) {
    struct search s = {.set = set, .kind = OBJECT_LOG, .first_needed_log = wal_roll(set->wal)};
    if (region_set_flush(set, err) < 0) return vv_error_code(err);
    return object_list(set->env, s.kind, remove_if_trimmed, &s, err);
}

static int note_region(void *context, struct varve_table *t, struct region *r) {
    (void)t;
    struct search *s = context;
    const bool has_memory = VEC_PUSH(&s->needed, r->id) && region_list_files(r, &s->needed);
    return has_memory ? 0 : vv_fail_memory(s->err);
}

static int save_manifest(void *context, struct varve_table *t, struct region *r) {
    return manifest_save(t->set->env, r, t->schema_version, context);
}

static int remove_unless_needed(void *context, uint64_t id, uint64_t size, vv_error *err) {
    (void)size;
    struct search *s = context;
    if (object_ids_have(&s->needed, id)) return 0;
    /* Saving a manifest that lists the file may have failed and yet taken effect, so the current
     * ones are saved again first. */
    if (!s->has_saved_manifests && set_visit_regions(s->set, save_manifest, err) < 0)
        return vv_error_code(err);
    s->has_saved_manifests = true;
    return object_try_remove(s->set->env, s->kind, id, err);
}

/* Removes the manifests and sorted files that no region has. The caller holds compact_mu, and has
 * seen that no scan holds a replaced file. */
static int remove_unlisted_files_locked(struct region_set *set, vv_error *err) {
    static const enum object_kind kinds[] = {OBJECT_MANIFEST, OBJECT_SORTED};
    VV_ASSERT(!set->options.sharing); /* It would take the others' regions for leftovers. */
    struct search s = {.set = set, .err = err};
    pthread_mutex_lock(&set->layout_mu);
    int status = region_set_check_running(set, err);
    if (status == 0) status = set_visit_regions(set, note_region, &s);
    VEC_SORT(&s.needed, object_compare_ids);
    for (size_t i = 0; status == 0 && i < VV_COUNT(kinds); i++) {
        s.kind = kinds[i];
        status = object_list(set->env, s.kind, remove_unless_needed, &s, err);
    }
    pthread_mutex_unlock(&set->layout_mu);
    VEC_FREE(&s.needed);
    return status;
}

/* ---- The steps ---- */

bool erase_is_pending(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    const bool is_pending = set->erasures != NULL;
    pthread_mutex_unlock(&set->state_mu);
    return is_pending;
}

int erase_begin(struct region_set *set, const struct varve_erasure *targets, size_t count,
                vv_error *err) {
    struct erasures *e = NULL;
    if (region_set_check_running(set, err) < 0 ||
        locks_check_erasure(set, targets, count, err) < 0 ||
        erasures_new(targets, count, set->last_commit, &e, err) < 0)
        return vv_error_code(err);
    /* The log first, so that what survives a power cut is a prefix of history. */
    int status = commit_sync_log(set, err);
    if (status == 0 && set->copied) status = origin_note_erasure(set->env, err);
    if (status == 0) {
        status = erasures_save(set->env, e, err);
        if (status < 0 && !env_changed_nothing(status)) status = region_set_stop(set, err);
    }
    if (status < 0) {
        erasures_release(e);
        return status;
    }
    retention_set_erasures(set, e);
    return 0;
}

struct rewriting {
    const struct erasures *erasures;
    vv_error *err;
    const struct varve_table *table; /* The one at hand. */
};

static bool is_touched(const void *context, const struct region *r, const struct run *run) {
    (void)r;
    const struct rewriting *const w = context;
    const struct sorted_summary *file = sorted_file_summary(run->file);
    if (!erasures_touch(w->erasures, w->table, file->first_row, file->last_row)) return false;
    if (!w->table->parent) return true;
    /* A clone's few rows are spread over all of its parent's, so the bounds of its files rule out
     * little. If the file cannot be read, rewriting it reports that. */
    struct iter_scope scope = scope_of_all(SLICE_EMPTY);
    scope.defers_values = true;
    vv_error ignored;
    return erasures_find(w->erasures, w->table, file->origin.family, sorted_iter(run->file, &scope),
                         &ignored) != 0;
}

static int rewrite_region(void *context, struct varve_table *t, struct region *r) {
    struct rewriting *const w = context;
    w->table = t;
    return compact_runs_locked(t, r, is_touched, w, w->err);
}

int erase_rewrite(struct region_set *set, vv_error *err) {
    if (remove_old_logs(set, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&set->state_mu);
    struct erasures *const erasures = erasures_hold(set->erasures);
    pthread_mutex_unlock(&set->state_mu);
    if (!erasures) return 0;
    pthread_mutex_lock(&set->compact_mu);
    const int status =
        set_visit_regions(set, rewrite_region, &(struct rewriting){erasures, err, NULL});
    pthread_mutex_unlock(&set->compact_mu);
    erasures_release(erasures);
    return status;
}

static int remove_old_files(struct region_set *set, vv_error *err) {
    const int64_t deadline = thread_now_ns() + SCAN_PATIENCE_NS;
    pthread_mutex_lock(&set->compact_mu);
    while (set->obsolete_files > 0 && !set->workers.is_stopping && thread_now_ns() < deadline)
        thread_sleep_ms(POLL_MS);
    const int status =
        set->obsolete_files == 0
            ? remove_unlisted_files_locked(set, err)
            : vv_fail(err, -EBUSY,
                      "an open scan holds files with the erased cells; they go with it");
    pthread_mutex_unlock(&set->compact_mu);
    return status;
}

int erase_end(struct region_set *set, vv_error *err) {
    struct env *const env = set->env;
    if (remove_old_files(set, err) < 0 || env->ops->sync_names(env, err) < 0 ||
        object_try_remove(env, OBJECT_ERASURES, 0, err) < 0 || env->ops->sync_names(env, err) < 0)
        return vv_error_code(err);
    retention_set_erasures(set, NULL);
    return 0;
}
