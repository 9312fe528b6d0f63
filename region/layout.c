#include "region/layout.h"

#include "region/catalog/manifest.h"
#include "region/set_state.h"

static int add_use(void *context, const struct run *run) {
    (void)context;
    (void)sorted_file_count_use(run->file, (int64_t)run->bytes);
    return 0;
}

static int drop_use(void *context, const struct run *run) {
    (void)context;
    if (sorted_file_count_use(run->file, -(int64_t)run->bytes) == 0)
        sorted_file_mark_obsolete(run->file);
    return 0;
}

/* The regions that replace it have counted their use of its files already. A file that none uses is
 * removed once its last reader has finished. */
static void retire(struct region *r) {
    (void)region_visit_runs(r, drop_use, NULL);
    region_release(r);
}

int layout_append(struct varve_table *t, struct region *r, vv_error *err) {
    if (!VEC_PUSH(&t->regions, r)) {
        region_release(r);
        return vv_fail_memory(err);
    }
    return region_visit_runs(r, add_use, NULL);
}

static int publish(const struct varve_table *t, const struct region *r, bool *may_be_listed,
                   vv_error *err) {
    struct region_set *const set = t->set;
    /* Names first: otherwise a power cut could leave the manifest naming a file that is gone. */
    if (region_set_check_running(set, err) < 0 || set->env->ops->sync_names(set->env, err) < 0)
        return vv_error_code(err);
    const int status = manifest_save(set->env, r, t->schema_version, err);
    *may_be_listed = !env_changed_nothing(status);
    return status;
}

int layout_change(struct varve_table *t, size_t index, struct family_change *changes,
                  int64_t through, vv_error *err) {
    struct region *const old = t->regions.at[index];
    const uint32_t family_count = t->schema->family_count;
    struct region *const next = region_apply_changes(old, changes, family_count);
    bool may_be_listed = false;
    if (next) next->through = through;
    const int status = next ? publish(t, next, &may_be_listed, err) : vv_fail_memory(err);
    /* If the new manifest may have been stored after all, the files of both stay. The next open
     * removes those that the surviving one does not list. */
    for (uint32_t i = 0; i < family_count; i++)
        rewritten_release(&changes[i].files, !may_be_listed);
    if (status < 0) {
        region_release(next);
        return status;
    }
    (void)region_visit_runs(next, add_use, NULL);
    pthread_mutex_lock(&t->set->state_mu);
    t->regions.at[index] = next;
    pthread_mutex_unlock(&t->set->state_mu);
    retire(old);
    return 0;
}

static int drop_use_but_keep(void *context, const struct run *run) {
    (void)context;
    (void)sorted_file_count_use(run->file, -(int64_t)run->bytes);
    return 0;
}

void layout_exchange(struct varve_table *t, region_list *regions) {
    for (size_t i = 0; i < regions->len; i++)
        (void)region_visit_runs(regions->at[i], add_use, NULL);
    pthread_mutex_lock(&t->set->state_mu);
    const region_list old = t->regions;
    t->regions = *regions;
    pthread_mutex_unlock(&t->set->state_mu);
    for (size_t i = 0; i < old.len; i++) {
        (void)region_visit_runs(old.at[i], drop_use_but_keep, NULL);
        region_release(old.at[i]);
    }
    free(old.at);
    *regions = (region_list){0};
}

void layout_release(struct varve_table *t) {
    const size_t count = t->regions.len;
    struct region *const first = t->regions.at[0];
    pthread_mutex_lock(&t->set->state_mu);
    t->regions.len = 0;
    (void)table_set_released(t); /* It needs no memory. */
    pthread_mutex_unlock(&t->set->state_mu);
    retire(first);
    for (size_t i = 1; i < count; i++) retire(t->regions.at[i]);
}

int layout_reserve(struct varve_table *t, vv_error *err) {
    pthread_mutex_lock(&t->set->state_mu);
    const bool reserved = VEC_RESERVE(&t->regions, t->regions.len + 1);
    pthread_mutex_unlock(&t->set->state_mu);
    return reserved ? 0 : vv_fail_memory(err);
}

void layout_split(struct varve_table *t, size_t index, struct region *low, struct region *high) {
    struct region *const old = t->regions.at[index];
    (void)region_visit_runs(low, add_use, NULL);
    (void)region_visit_runs(high, add_use, NULL);
    pthread_mutex_lock(&t->set->state_mu);
    struct region **const slot = &t->regions.at[index];
    memmove(slot + 1, slot, (t->regions.len++ - index) * sizeof(struct region *));
    slot[0] = low;
    slot[1] = high;
    pthread_mutex_unlock(&t->set->state_mu);
    retire(old);
}

void layout_merge(struct varve_table *t, size_t index, struct region *merged) {
    struct region **const slot = &t->regions.at[index];
    struct region *const old[] = {slot[0], slot[1]};
    (void)region_visit_runs(merged, add_use, NULL);
    pthread_mutex_lock(&t->set->state_mu);
    memmove(slot, slot + 1, (--t->regions.len - index) * sizeof(struct region *));
    slot[0] = merged;
    pthread_mutex_unlock(&t->set->state_mu);
    for (size_t i = 0; i < VV_COUNT(old); i++) retire(old[i]);
}
