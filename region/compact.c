/* Runs compactions. compaction/picker.c chooses the files, and compaction/rewrite.c merges their
 * cells. */
#include "base/log.h"
#include "region/cell/iter.h"
#include "region/clone_compaction.h"
#include "region/compaction/picker.h"
#include "region/inherited_times.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/set_state.h"
#include "region/sstable/sorted_file.h"
#include "region/time_pins.h"

int table_rewrite(const struct varve_table *t, const struct region *r, uint32_t family,
                  struct rewrite job, struct iter *source, struct rewritten *out, vv_error *err) {
    static const struct readable all_times;
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->state_mu);
    struct rules *const rules = rules_hold(set->stored_rules);
    struct erasures *const erasures = erasures_hold(set->erasures);
    job.may_diff_encode = features_have(&set->features, FEATURE_DIFF_BLOCKS);
    pthread_mutex_unlock(&set->state_mu);
    job.file_options = &set->file_options;
    const struct schema_version *const schema_version = t->schema_version;
    job.family = &schema_version->schema->families[family];
    job.gc_rules = &schema_version->gc_rules[family];
    job.origin.table = t->id;
    job.origin.family = family;
    job.origin.version_unit = job.family->version_unit;
    job.from_row = r->from_row;
    if (t->parent) job.input = LIFESPANS_NEWER_PART; /* Its ancestors have older cells. */
    if (!t->schema->no_history)
        job.readable =
            t->id == CATALOG_TABLE ? &all_times : &rules_for(rules, retention_rule_id(t))->readable;
    const int status = rewrite_cells(&job, erasures_filter(erasures, t, family, source), out, err);
    erasures_release(erasures);
    rules_release(rules);
    return status;
}

struct compaction {
    struct varve_table *table;
    struct region *region; /* Held. */
    uint32_t family;
    struct compaction_choice choice;
    int64_t flushed;       /* The set's, as it was before the region was looked up. */
    int64_t exact_through; /* These two are as in struct rewrite. */
    const struct discards *discards;
};

/* The time through which the result has every commit. */
static int64_t find_through(const struct compaction *c, const run_list *runs) {
    const struct run_window window = c->choice.window;
    /* If the window reaches the newest run, the cells that have expired since that was written can
     * go too. */
    int64_t through =
        !window.in_history && window.first + window.count == runs->len ? c->flushed : 0;
    for (size_t i = window.first; i < window.first + window.count; i++)
        through = VV_MAX(through, sorted_file_summary(runs->at[i].file)->origin.through);
    return through;
}

static struct iter *merge_window(const struct compaction *c, const run_list *runs,
                                 const struct iter_scope *scope) {
    const struct run_window window = c->choice.window;
    const run_list *const live = &c->region->families[c->family].live;
    const size_t live_count = c->exact_through ? live->len : 0;
    struct iter *const merge = merge_iter_new(window.count + live_count);
    for (size_t i = 0; merge && i < live_count; i++)
        merge_iter_add(merge, sorted_iter(live->at[i].file, scope));
    for (size_t i = window.first; merge && i < window.first + window.count; i++)
        merge_iter_add(merge, sorted_iter(runs->at[i].file, scope));
    return merge;
}

static int merge_runs(const struct compaction *c, struct rewritten *out, vv_error *err) {
    const struct run_window window = c->choice.window;
    const run_list *runs = family_store_runs(&c->region->families[c->family], window.in_history);
    struct iter_scope scope = scope_of_all(c->region->end_row);
    scope.defers_values = true;
    scope.as_of = inherited_times_kept_through(c->table);
    const struct rewrite job = {
        .origin = {.is_history = window.in_history, .through = find_through(c, runs)},
        .exact_through = c->exact_through,
        .discards = c->discards,
        .input = window.first == 0 ? LIFESPANS_WHOLE : LIFESPANS_NEWER_PART,
        .cancel = &c->table->set->workers.is_stopping,
    };
    if (c->table->parent && !window.in_history && window.first == 0) {
        const struct clone_compaction input = {c->table,     c->family, runs->at,
                                               window.count, &scope,    job.origin.through};
        const int status = table_rewrite(c->table, c->region, c->family, job,
                                         clone_compaction_iter(&input), out, err);
        /* Without its ancestors the clone can still be compacted, but keeps every tombstone. */
        if (status != -EREMOTE && status != -EBADMSG) return status;
    }
    return table_rewrite(c->table, c->region, c->family, job, merge_window(c, runs, &scope), out,
                         err);
}

/* The caller holds compact_mu. So only flushes run meanwhile, which add runs after the window. */
static int run_locked(const struct compaction *c, vv_error *err) {
    struct varve_table *const t = c->table;
    struct family_change changes[VARVE_MAX_FAMILIES] = {0};
    changes[c->family].replaced = c->choice.window;
    int status = region_set_check_running(t->set, err);
    if (status == 0) status = merge_runs(c, &changes[c->family].files, err);
    if (status == 0) {
        pthread_mutex_lock(&t->set->layout_mu);
        const size_t index = table_locate(t, c->region->from_row);
        status = layout_change(t, index, changes, t->regions.at[index]->through, err);
        pthread_mutex_unlock(&t->set->layout_mu);
    }
    return status < 0 ? vv_wrap(err, "compact table '%s'", t->schema->name) : 0;
}

/* Compacts all live or all history runs of the family, in the region that now has the row. */
static int merge_all_locked(struct compaction c, vv_slice row, bool in_history, vv_error *err) {
    c.flushed = c.table->set->flushed;
    c.region = set_hold_region(c.table, row);
    if (!in_history) c.region->hints.wasted[c.family] = 0;
    const size_t count = family_store_runs(&c.region->families[c.family], in_history)->len;
    c.choice.window = (struct run_window){in_history, 0, count};
    const int status = count > 0 ? run_locked(&c, err) : 0;
    region_release(c.region);
    return status;
}

int compact_live_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err) {
    return merge_all_locked((struct compaction){.table = t, .family = family}, row, false, err);
}

int compact_history_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err) {
    return merge_all_locked((struct compaction){.table = t, .family = family}, row, true, err);
}

int compact_discarding_locked(struct varve_table *t, vv_slice row, uint32_t family,
                              const struct discards *discards, vv_error *err) {
    struct compaction c = {.table = t, .family = family, .discards = discards};
    const int64_t flushed = t->set->flushed;
    if (merge_all_locked(c, row, false, err) < 0) return vv_error_code(err);
    c.exact_through = flushed;
    return merge_all_locked(c, row, true, err);
}

int compact_family_locked(struct varve_table *t, vv_slice row, uint32_t family, vv_error *err) {
    return compact_discarding_locked(t, row, family, NULL, err);
}

/* Goes from the last run back, so that the indexes of the earlier ones stay valid. */
static int rewrite_list(struct compaction *c, bool in_history, run_filter *is_due,
                        const void *context, vv_error *err) {
    const run_list *const runs = family_store_runs(&c->region->families[c->family], in_history);
    for (size_t i = runs->len; i-- > 0;) {
        c->choice.window = (struct run_window){in_history, i, 1};
        if (is_due(context, c->region, &runs->at[i]) && run_locked(c, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int compact_runs_locked(struct varve_table *t, struct region *r, run_filter *is_due,
                        const void *context, vv_error *err) {
    for (struct compaction c = {.table = t, .region = r}; c.family < r->family_count; c.family++)
        if (rewrite_list(&c, true, is_due, context, err) < 0 ||
            rewrite_list(&c, false, is_due, context, err) < 0)
            return vv_error_code(err);
    return 0;
}

static bool is_parent_file(const void *context, const struct region *r, const struct run *run) {
    (void)context;
    return sorted_file_exceeds(run->file, r->from_row, r->end_row);
}

int compact_parent_files_locked(struct varve_table *t, vv_slice row, vv_error *err) {
    struct region *const r = set_hold_region(t, row);
    const int status = compact_runs_locked(t, r, is_parent_file, NULL, err);
    region_release(r);
    return status;
}

int region_set_compact(struct varve_table *table, vv_error *err) {
    int status = table_check_exists(table, err);
    if (status == 0) status = region_set_flush(table->set, err);
    pthread_mutex_lock(&table->set->compact_mu);
    struct region *r = NULL;
    while (status == 0 && (r = set_hold_next_region(table, r)) != NULL)
        for (uint32_t i = 0; status == 0 && i < r->family_count; i++)
            status = compact_live_locked(table, r->from_row, i, err);
    region_release(r);
    pthread_mutex_unlock(&table->set->compact_mu);
    return status;
}

static int consider(void *context, struct varve_table *t, struct region *r) {
    struct compaction *best = context;
    for (uint32_t i = 0; !r->hints.is_backing_off && i < r->family_count; i++) {
        const int64_t cleared =
            gc_rules_at(&t->schema_version->gc_rules[i], best->flushed)->cleared;
        const struct compaction_choice choice =
            picker_choose(&r->families[i], r->hints.wasted[i], cleared, t->parent != NULL);
        if (choice.urgency <= best->choice.urgency) continue;
        region_release(best->region);
        *best = (struct compaction){t, region_hold(r), i, choice, best->flushed, 0, NULL};
    }
    return 0;
}

static int run_choice_locked(const struct compaction *c, vv_error *err) {
    if (!c->choice.is_for_readers) return run_locked(c, err);
    /* The dead cells that slow readers down may be in a memstore. */
    if (region_set_flush(c->table->set, err) < 0) return vv_error_code(err);
    return compact_live_locked(c->table, c->region->from_row, c->family, err);
}

bool compact_next(struct region_set *set) {
    pthread_mutex_lock(&set->compact_mu);
    struct compaction c = {.flushed = set->flushed};
    (void)set_visit_regions(set, consider, &c);
    vv_error err;
    if (c.region && run_choice_locked(&c, &err) < 0) {
        set_back_off(c.table, c.region->from_row);
        if (err.code != -ECANCELED) vv_log(VV_LOG_ERROR, "%s", err.msg);
    }
    pthread_mutex_unlock(&set->compact_mu);
    const bool found = c.region != NULL;
    region_release(c.region);
    return found;
}

static int has_too_many_runs(void *context, struct varve_table *t, struct region *r) {
    (void)context, (void)t;
    for (uint32_t i = 0; !r->hints.is_backing_off && i < r->family_count; i++)
        if (r->families[i].live.len >= PICKER_STALL_RUNS) return 1;
    return 0;
}

bool compact_is_behind(struct region_set *set) {
    return set_visit_regions(set, has_too_many_runs, NULL) != 0;
}
