#include "region/inherited_times.h"

#include "region/set_state.h"

static bool is_dropped_by(const struct varve_table *t, int64_t as_of) {
    const struct schema_version *const latest = t->schema_version;
    return latest->is_drop && latest->since <= as_of;
}

/* 0 unless the table of that id is a descendant, and was not dropped by `as_of`. */
static int64_t time_read_by_locked(const struct varve_table *t, size_t id, int64_t as_of) {
    const struct varve_table *const reader = t->set->tables.at[id];
    return is_dropped_by(reader, as_of) ? 0 : table_reads_ancestor_at(reader, t);
}

int inherited_times_add(const struct varve_table *t, time_list *times, vv_error *err) {
    bool has_memory = true;
    pthread_mutex_lock(&t->set->state_mu);
    for (size_t id = t->id + 1; has_memory && id < t->set->tables.len; id++) {
        const int64_t time = time_read_by_locked(t, id, VARVE_FOREVER);
        has_memory = time == 0 || VEC_PUSH(times, time);
    }
    pthread_mutex_unlock(&t->set->state_mu);
    time_list_sort_unique(times);
    return has_memory ? 0 : vv_fail_memory(err);
}

static int64_t needed_through(const struct varve_table *t, int64_t as_of) {
    if (!table_is_destroyed(t) || !is_dropped_by(t, as_of)) return VARVE_FOREVER;
    int64_t latest = 0;
    pthread_mutex_lock(&t->set->state_mu);
    for (size_t id = t->id + 1; id < t->set->tables.len; id++)
        latest = VV_MAX(latest, time_read_by_locked(t, id, as_of));
    pthread_mutex_unlock(&t->set->state_mu);
    return latest;
}

int64_t inherited_times_needed_through(const struct varve_table *t) {
    return needed_through(t, VARVE_FOREVER);
}

int64_t inherited_times_kept_through(const struct varve_table *t) {
    return needed_through(t, t->set->flushed);
}
