/* Merges two neighbouring regions into one. */
#include "base/log.h"
#include "region/catalog_table.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/set_state.h"

enum {
    /* Two regions merge if together they are under one part in this many of the size that
     * splits. */
    SMALL_ENOUGH_IN = 4,
    MERGE_ATTEMPTS = 20,
};

/* After a crash or a failure, one region may be a flush ahead of the other. The merged region's
 * single `through` could not express that. */
static bool are_level(const struct region_set *set, const struct region *low,
                      const struct region *high) {
    return low->through <= set->flushed && high->through <= set->flushed;
}

/* Once a run is compacted with one of the other region, it passes for newer than it is. A cell of
 * it could then count as expired, or as over a new limit on versions, while it still hides a cell
 * of the next run. So such a family must have only one live run. */
static bool needs_one_run(const struct varve_table *t, const struct region *r, uint32_t family) {
    const struct gc_rules *const gc_rules = &t->schema_version->gc_rules[family];
    return (gc_rules->ttl_ns != 0 || gc_rules->earlier) && r->families[family].live.len > 1;
}

/* Returns false if a flush has added runs since the region was prepared. */
static bool is_prepared(const struct varve_table *t, const struct region *r) {
    for (uint32_t i = 0; i < r->family_count; i++)
        if (needs_one_run(t, r, i)) return false;
    return true;
}

static int prepare(struct varve_table *t, vv_slice row, vv_error *err) {
    struct region *const r = set_hold_region(t, row);
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < r->family_count; i++)
        if (needs_one_run(t, r, i)) status = compact_live_locked(t, row, i, err);
    region_release(r);
    /* A shared file has cells that the other region has since deleted or replaced. */
    return status < 0 ? status : compact_parent_files_locked(t, row, err);
}

/* Neither region's files have rows of the other, so it does not matter that their times interleave.
 * Returns 1 if they are merged, and 0 if a flush has come in the way. */
static int replace_pair_locked(struct varve_table *t, vv_slice boundary, vv_error *err) {
    struct env *const env = t->set->env;
    const size_t index = table_locate(t, boundary) - 1;
    const struct region *const low = t->regions.at[index];
    const struct region *const high = t->regions.at[index + 1];
    const uint64_t old_ids[] = {low->id, high->id};
    if (!are_level(t->set, low, high) || !is_prepared(t, low) || !is_prepared(t, high)) return 0;
    struct region *const merged =
        region_new(object_new_id(env), t->id, low->family_count, low->from_row, high->end_row);
    if (!merged) return vv_fail_memory(err);
    merged->through = VV_MAX(low->through, high->through);
    merged->has_chosen_start = low->has_chosen_start;
    const bool has_runs = region_add_runs(merged, low) && region_add_runs(merged, high);
    const struct catalog_entry entry = {.regions = &merged, .count = 1, .gone = high};
    if ((has_runs ? catalog_enter(t, &entry, err) : vv_fail_memory(err)) < 0) {
        region_release(merged);
        return vv_error_code(err);
    }
    layout_merge(t, index, merged);
    for (size_t i = 0; i < VV_COUNT(old_ids); i++) object_remove(env, OBJECT_MANIFEST, old_ids[i]);
    return 1;
}

static int try_merge(struct varve_table *t, const struct region *low, vv_error *err) {
    if (prepare(t, low->from_row, err) < 0 || prepare(t, low->end_row, err) < 0 ||
        shared_begin_change(t->set, err) < 0)
        return vv_error_code(err);
    pthread_mutex_lock(&t->set->layout_mu);
    const int status = replace_pair_locked(t, low->end_row, err);
    pthread_mutex_unlock(&t->set->layout_mu);
    shared_end_change(t->set);
    return status < 0 ? vv_wrap(err, "merge regions of table '%s'", t->schema->name) : status;
}

static int merge_locked(struct varve_table *t, vv_slice row, vv_error *err) {
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->state_mu);
    const size_t index = table_locate(t, row);
    const bool is_boundary = index > 0 && slice_equal(t->regions.at[index]->from_row, row);
    struct region *const low = is_boundary ? region_hold(t->regions.at[index - 1]) : NULL;
    const struct region *const other = low && low->is_remote ? low : t->regions.at[index];
    const int refusal = other->is_remote ? shared_refuse(t, other, err) : 0;
    pthread_mutex_unlock(&set->state_mu);
    if (refusal < 0) {
        region_release(low);
        return refusal;
    }
    if (!low)
        return vv_fail(err, -ENOENT, "no region of table '%s' starts at that row", t->schema->name);
    int status = 0;
    for (int i = 0; status == 0 && i < MERGE_ATTEMPTS; i++)
        if ((status = region_set_flush(set, err)) == 0) status = try_merge(t, low, err);
    region_release(low);
    if (status != 0) return VV_MIN(status, 0);
    return vv_fail(err, -EAGAIN, "the regions are being written too fast to merge; try again");
}

int region_set_merge(struct varve_table *table, vv_slice row, vv_error *err) {
    if (table_check_exists(table, err) < 0) return vv_error_code(err);
    pthread_mutex_lock(&table->set->compact_mu);
    const int status = merge_locked(table, row, err);
    pthread_mutex_unlock(&table->set->compact_mu);
    workers_wake_compactor(&table->set->workers);
    return status;
}

static bool is_wanted(const struct varve_table *t, const struct region *low,
                      const struct region *high) {
    return (!high->has_chosen_start || t->schema_version->is_drop) &&
           region_bytes(low) + region_bytes(high) <= split_size_limit(t) / SMALL_ENOUGH_IN;
}

static int merge_if_undersized(void *context, struct varve_table *t, struct region *low) {
    (void)context;
    if (low->end_row.len == 0 || low->hints.is_backing_off) return 0;
    struct region *const high = set_hold_region(t, low->end_row);
    const bool is_due = !high->is_remote && are_level(t->set, low, high) && is_wanted(t, low, high);
    region_release(high);
    vv_error err;
    if (is_due && try_merge(t, low, &err) < 0) {
        set_back_off(t, low->from_row);
        if (err.code != -ECANCELED) vv_log(VV_LOG_ERROR, "%s", err.msg);
    }
    return is_due;
}

bool merge_next_undersized(struct region_set *set) {
    pthread_mutex_lock(&set->compact_mu);
    const bool found = !set->has_stopped && set_visit_regions(set, merge_if_undersized, NULL);
    pthread_mutex_unlock(&set->compact_mu);
    return found;
}

struct pair_walk {
    pair_visitor *visit;
    void *context;
};

static int visit_if_wanted(void *context, struct varve_table *t, struct region *low) {
    const struct pair_walk *const w = context;
    if (low->end_row.len == 0) return 0;
    struct region *const high = set_hold_region(t, low->end_row);
    const int status = is_wanted(t, low, high) ? w->visit(w->context, low->id, high->id) : 0;
    region_release(high);
    return status;
}

int merge_visit_candidates(struct region_set *set, pair_visitor *visit, void *context) {
    return set_visit_regions(set, visit_if_wanted, &(struct pair_walk){visit, context});
}
