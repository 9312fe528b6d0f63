#include "region/retention/erase.h"

#include "base/thread.h"
#include "region/catalog/origin.h"
#include "region/maintenance.h"
#include "region/retention/leftovers.h"
#include "region/set_state.h"

#define SCAN_PATIENCE_NS (10 * VV_NS_PER_S)

enum {
    POLL_MS = 2
};

bool erase_is_pending(struct region_set *set) {
    pthread_mutex_lock(&set->state_mu);
    const bool is_pending = set->erasures != NULL;
    pthread_mutex_unlock(&set->state_mu);
    return is_pending;
}

void erase_set_pending(struct region_set *set, struct erasures *next) {
    pthread_mutex_lock(&set->state_mu);
    struct erasures *const old = set->erasures;
    set->erasures = next;
    pthread_mutex_unlock(&set->state_mu);
    erasures_release(old);
}

int erase_begin(struct region_set *set, const struct varve_erasure *places, size_t count,
                vv_error *err) {
    struct erasures *e = NULL;
    /* The log first, so that what survives a power cut is a prefix of history. */
    if (set_check_running(set, err) < 0 ||
        erasures_new(places, count, set->last_commit, &e, err) < 0)
        return vv_error_code(err);
    int status = wal_sync(set->wal, err);
    if (status == 0 && set->copied) status = origin_note_erasure(set->env, err);
    if (status == 0) {
        status = erasures_save(set->env, e, err);
        if (status < 0 && !env_changed_nothing(status)) status = set_stop(set, err);
    }
    if (status < 0) {
        erasures_release(e);
        return status;
    }
    erase_set_pending(set, e);
    return 0;
}

static bool is_touched(const void *context, const struct region *r, const struct run *run) {
    const struct sorted_summary *file = sorted_file_summary(run->file);
    return erasures_touch(context, r->table, file->first_row, file->last_row);
}

struct rewriting {
    const struct erasures *erasures;
    vv_error *err;
};

static int rewrite_region(void *context, struct varve_table *t, struct region *r) {
    const struct rewriting *w = context;
    return compact_runs_locked(t, r, is_touched, w->erasures, w->err);
}

int erase_rewrite(struct region_set *set, vv_error *err) {
    if (leftovers_remove_logs(set, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&set->state_mu);
    struct erasures *const erasures = erasures_hold(set->erasures);
    pthread_mutex_unlock(&set->state_mu);
    if (!erasures) return 0;
    pthread_mutex_lock(&set->compact_mu);
    const int status = set_visit_regions(set, rewrite_region, &(struct rewriting){erasures, err});
    pthread_mutex_unlock(&set->compact_mu);
    erasures_release(erasures);
    return status;
}

static int remove_old_files(struct region_set *set, vv_error *err) {
    const int64_t deadline = thread_now_ns() + SCAN_PATIENCE_NS;
    pthread_mutex_lock(&set->compact_mu);
    while (set->lingering > 0 && !set->workers.is_stopping && thread_now_ns() < deadline)
        thread_sleep_ms(POLL_MS);
    const int status =
        set->lingering == 0
            ? leftovers_remove_files_locked(set, err)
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
    erase_set_pending(set, NULL);
    return 0;
}
