#include "region/retention/destroyed.h"

#include "base/env/object.h"
#include "region/catalog_table.h"
#include "region/inherited_times.h"
#include "region/layout.h"
#include "region/set_state.h"

/* Its drop must have been flushed, so that no replay can name a table without regions. */
static bool is_due(const struct varve_table *t) {
    return !t->is_released && inherited_times_kept_through(t) == 0;
}

static int add_referenced(void *bytes, const struct run *run) {
    *(uint64_t *)bytes += sorted_file_summary(run->file)->referenced_bytes;
    return 0;
}

/* The catalog's entry commits it. After a crash, the next open removes the unlisted files. */
static int release_locked(struct varve_table *t, uint64_t *referenced_bytes, vv_error *err) {
    if (catalog_enter(t, &(struct catalog_entry){.has_no_regions = true}, err) < 0)
        return vv_wrap(err, "remove the files of table '%s'", t->schema->name);
    for (size_t i = 0; i < t->regions.len; i++) {
        object_remove(t->set->env, OBJECT_MANIFEST, t->regions.at[i]->id);
        (void)region_visit_runs(t->regions.at[i], add_referenced, referenced_bytes);
    }
    layout_release(t);
    return 0;
}

/* The caller holds compact_mu, which keeps a cluster's regions from leaving the node. */
static int release_if_owned(struct varve_table *t, uint64_t *referenced_bytes, vv_error *err) {
    struct region_set *const set = t->set;
    if (t->is_released || shared_check_range(t, SLICE_EMPTY, SLICE_EMPTY, &(vv_error){0}) < 0)
        return 0;
    if (shared_begin_change(set, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&set->layout_mu);
    const int status = t->is_released ? 0 : release_locked(t, referenced_bytes, err);
    pthread_mutex_unlock(&set->layout_mu);
    shared_end_change(set);
    return status;
}

int destroyed_release_all(struct region_set *set, uint64_t *referenced_bytes, vv_error *err) {
    int status = 0;
    struct varve_table *t = NULL;
    for (uint32_t id = 0; status == 0 && (t = region_set_table(set, id)) != NULL; id++) {
        if (!is_due(t)) continue;
        pthread_mutex_lock(&set->compact_mu);
        status = release_if_owned(t, referenced_bytes, err);
        pthread_mutex_unlock(&set->compact_mu);
    }
    return status;
}
