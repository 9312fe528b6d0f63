#include "region/inherited_times.h"

#include "region/set_state.h"

/* 0 unless the table of that id is a living descendant. */
static int64_t time_read_by_locked(const struct varve_table *t, size_t id) {
    const struct varve_table *const reader = t->set->tables.at[id];
    return reader->parent && !reader->schema_version->is_drop ? table_reads_ancestor_at(reader, t)
                                                              : 0;
}

int inherited_times_add(const struct varve_table *t, time_list *times, vv_error *err) {
    bool has_memory = true;
    pthread_mutex_lock(&t->set->state_mu);
    for (size_t id = t->id + 1; has_memory && id < t->set->tables.len; id++) {
        const int64_t time = time_read_by_locked(t, id);
        has_memory = time == 0 || VEC_PUSH(times, time);
    }
    pthread_mutex_unlock(&t->set->state_mu);
    time_list_sort_unique(times);
    return has_memory ? 0 : vv_fail_memory(err);
}

int64_t inherited_times_needed_through(const struct varve_table *t) {
    if (!table_is_destroyed(t)) return VARVE_FOREVER;
    int64_t latest = 0;
    pthread_mutex_lock(&t->set->state_mu);
    for (size_t id = t->id + 1; id < t->set->tables.len; id++)
        latest = VV_MAX(latest, time_read_by_locked(t, id));
    pthread_mutex_unlock(&t->set->state_mu);
    return latest;
}
