#include "region/retention/reclaim.h"

#include "base/cancel.h"
#include "region/clone_compaction.h"
#include "region/inherited_times.h"
#include "region/maintenance.h"
#include "region/retention/destroyed.h"
#include "region/scan.h"
#include "region/set_state.h"
#include "region/sstable/dense.h"
#include "region/time_pins.h"

enum {
    /* A family store is worth rewriting if that frees one part in this many. */
    WORTH_REWRITING_IN = 8,
    /* The same for a thorough collection, if all that it gains is denser history. */
    WORTH_PACKING_IN = 128,
    DENSE_SAVING_IN = 4,               /* A cautious guess at what a dense file saves. */
    DIFF_BLOCKS_FROM_BYTES = 32 << 10, /* Less history than this is not worth a feature flag. */
    FILE_SLACK_BYTES = 2 << 10,        /* Half a block of the host's filesystem. */
};

bool reclaim_is_needed(const struct rules *rules, const struct stored_put *put) {
    const struct varve_cell *const cell = put->cell;
    if (put->table->id == CATALOG_TABLE) return true;
    if (put->is_destroyed) return false;
    if (put->table->schema->no_history) return cell->ended > put->table->set->last_commit;
    return readable_overlaps(&rules_for(rules, retention_rule_id(put->table))->readable,
                             cell->committed, cell->ended);
}

static double compression_ratio(const struct family_store *s) {
    uint64_t bytes = 0;
    uint64_t raw_size = 0;
    for (int in_history = 0; in_history <= 1; in_history++) {
        const run_list *runs = family_store_runs(s, in_history);
        for (size_t i = 0; i < runs->len; i++) {
            bytes += sorted_file_summary(runs->at[i].file)->bytes;
            raw_size += sorted_file_summary(runs->at[i].file)->raw_size;
        }
    }
    return raw_size ? VV_MIN((double)bytes / (double)raw_size, 1) : 1;
}

struct put_walk {
    put_visitor *visit;
    void *context;
    vv_error *err;
    time_list inherited; /* These two are of the table at hand. */
    int64_t needed_through;
};

static int enter_table(struct put_walk *w, const struct varve_table *t) {
    w->inherited.len = 0;
    w->needed_through = inherited_times_needed_through(t);
    return inherited_times_add(t, &w->inherited, w->err);
}

static int walk_family(const struct put_walk *w, struct varve_table *t, const struct region *r,
                       uint32_t family) {
    const struct varve_query query = {.from_row = r->from_row,
                                      .to_row = r->end_row,
                                      .families = UINT64_C(1) << family,
                                      .lengths_only = true};
    const double scale = compression_ratio(&r->families[family]);
    struct region_scan *scan = NULL;
    struct varve_cell cell;
    int status = region_scan_open_stored(t, &query, &scan, w->err);
    while (status == 0 && (status = region_scan_next(scan, &cell, w->err)) > 0) {
        const uint64_t raw_size = cell_raw_size(cell.column.row, cell.column.qualifier, cell.value);
        const struct stored_put put = {
            t, &cell, scale * (double)raw_size,
            time_list_overlaps(&w->inherited, cell.committed, cell.ended),
            cell.committed > w->needed_through};
        status = t->set->workers.is_stopping ? vv_fail(w->err, -ECANCELED, "cancelled")
                                             : cancel_check(w->err);
        if (status == 0) status = w->visit(w->context, &put, w->err);
    }
    region_scan_close(scan);
    return status;
}

static int walk_region(void *context, struct varve_table *t, struct region *r) {
    int status = enter_table(context, t);
    for (uint32_t i = 0; status == 0 && i < t->schema->family_count; i++)
        status = walk_family(context, t, r, i);
    return status;
}

int reclaim_visit_puts(struct region_set *set, put_visitor *visit, void *context, vv_error *err) {
    struct put_walk w = {visit, context, .err = err};
    const int status = set_visit_regions(set, walk_region, &w);
    VEC_FREE(&w.inherited);
    return status;
}

int reclaim_visit_table(struct varve_table *t, put_visitor *visit, void *context, vv_error *err) {
    struct put_walk w = {visit, context, .err = err};
    const int status = table_visit_regions(t, walk_region, &w);
    VEC_FREE(&w.inherited);
    return status;
}

struct reclaiming {
    enum reclaim_effort effort;
    struct rules *rules;
    int64_t needed_through; /* Of the current table. */
    double gain;            /* The bytes that rewriting the current family store would free. */
    vv_error failure; /* The first that is not damage, if any. Its code is 0 until there is one. */
};

static int add_gain(void *context, const struct stored_put *put, vv_error *err) {
    (void)err;
    struct reclaiming *g = context;
    if (!reclaim_is_needed(g->rules, put))
        g->gain += put->bytes + (put->cell->is_blob ? put->cell->blob.size : 0);
    return 0;
}

static uint64_t count_tombstones(const struct run *run) {
    return sorted_file_summary(run->file)->tombstones;
}

static bool has_tombstones(const run_list *runs) {
    for (size_t i = 0; i < runs->len; i++)
        if (count_tombstones(&runs->at[i]) > 0) return true;
    return false;
}

/* Returns whether rewriting a run of a clone would leave it with fewer tombstones. In doubt it
 * would. */
static bool would_lose_tombstones(const struct readable *readable, const struct varve_table *t,
                                  const struct region *r, const struct run *run) {
    const struct sorted_origin *const origin = &sorted_file_summary(run->file)->origin;
    uint64_t left = count_tombstones(run);
    if (left == 0) return false;
    struct iter_scope scope = scope_of_all(r->end_row);
    scope.defers_values = true;
    const struct clone_compaction input = {t, origin->family, run, 1, &scope, origin->through};
    struct iter *const it =
        origin->is_history ? sorted_iter(run->file, &scope) : clone_compaction_iter(&input);
    const struct position start = position_of_row(r->from_row);
    vv_error ignored;
    int found = it ? it->ops->seek(it, &start, &ignored) : 0;
    for (; found > 0 && left > 0; found = it->ops->next(it, &ignored))
        left -=
            !cell_is_put(&it->cell) && readable_overlaps(readable, it->cell.born, it->cell.died);
    iter_close(it);
    return left > 0;
}

/* A clone needs some for good, and each collection must not rewrite every clone for those. */
static bool has_needless_tombstones(const struct reclaiming *g, const struct varve_table *t,
                                    const struct region *r, const struct family_store *s) {
    if (!t->parent) return has_tombstones(&s->live) || has_tombstones(&s->history);
    if (s->live.len > 1 && has_tombstones(&s->live)) return true;
    const struct readable *const readable = &rules_for(g->rules, retention_rule_id(t))->readable;
    for (size_t i = 0; i < s->history.len; i++)
        if (would_lose_tombstones(readable, t, r, &s->history.at[i])) return true;
    return s->live.len == 1 && would_lose_tombstones(readable, t, r, &s->live.at[0]);
}

/* Adds about what would be saved if the family store's history were one dense file. */
static int add_packing_gain(const struct varve_table *t, const struct region *r, uint32_t family,
                            double *gain, vv_error *err) {
    const struct varve_family *const settings = &t->schema->families[family];
    const run_list *const history = &r->families[family].history;
    if (!dense_suits(settings, &t->set->file_options)) return 0;
    for (size_t i = 0; i < history->len; i++) {
        const int would_shrink = dense_would_shrink(settings, history->at[i].file, err);
        if (would_shrink < 0) return would_shrink;
        if (would_shrink) *gain += (double)history->at[i].bytes / DENSE_SAVING_IN;
        if (i > 0) *gain += FILE_SLACK_BYTES;
    }
    return 0;
}

/* Nothing depends on it, so it is no failure if the disk lacks the room. */
static int pack_history(const struct reclaiming *g, struct varve_table *t, const struct region *r,
                        uint32_t family, uint64_t bytes, vv_error *err) {
    const int worth_in = g->effort == RECLAIM_ALL ? WORTH_PACKING_IN : WORTH_REWRITING_IN;
    double gain = 0;
    if (add_packing_gain(t, r, family, &gain, err) < 0) return vv_error_code(err);
    if (gain <= (double)bytes / worth_in) return 0;
    const int status = compact_family_locked(t, r->from_row, family, err);
    return status == -ENOSPC ? 0 : status;
}

static int reclaim_family(struct reclaiming *g, struct varve_table *t, const struct region *r,
                          uint32_t family, vv_error *err) {
    const struct family_store *const s = &r->families[family];
    const uint64_t bytes = run_list_bytes(&s->live) + run_list_bytes(&s->history);
    if (bytes == 0) return 0;
    /* A tombstone may be the last trace of an erased key. */
    if (g->needed_through == 0 || (g->effort == RECLAIM_ALL && has_needless_tombstones(g, t, r, s)))
        return compact_family_locked(t, r->from_row, family, err);
    g->gain = 0;
    const struct put_walk walk = {add_gain, g, err, .needed_through = g->needed_through};
    if (walk_family(&walk, t, r, family) < 0) return vv_error_code(err);
    const double least = g->effort == RECLAIM_ALL ? 0 : (double)bytes / WORTH_REWRITING_IN;
    return g->gain > least ? compact_family_locked(t, r->from_row, family, err)
                           : pack_history(g, t, r, family, bytes, err);
}

/* A family store that is damaged, or too large to rewrite on a full disk, must not keep the others'
 * space from coming back. */
static int note_failure(struct reclaiming *g, const vv_error *err) {
    if (!g->failure.code || g->failure.code == -EBADMSG) g->failure = *err;
    return err->code == -EBADMSG || err->code == -ENOSPC ? 0 : vv_error_code(err);
}

static int reclaim_region(struct reclaiming *g, struct varve_table *t, struct region *r) {
    vv_error err;
    for (uint32_t i = 0; i < r->family_count; i++)
        if (reclaim_family(g, t, r, i, &err) < 0 && note_failure(g, &err) < 0) return err.code;
    /* A shared file would go on referring to the blobs of the other regions' dead cells. */
    return compact_parent_files_locked(t, r->from_row, &err) < 0 ? note_failure(g, &err) : 0;
}

/* Lets other compactions run between regions, or flushes could come to wait for this. */
static int reclaim_table(struct reclaiming *g, struct varve_table *t) {
    struct region *r = NULL;
    int status = 0;
    if (t->is_released) return 0;
    g->needed_through = inherited_times_needed_through(t);
    do {
        pthread_mutex_lock(&t->set->compact_mu);
        r = set_hold_next_region(t, r);
        if (r) status = reclaim_region(g, t, r);
        pthread_mutex_unlock(&t->set->compact_mu);
    } while (r && status == 0);
    region_release(r);
    return status;
}

static int has_history_to_encode(void *context, struct varve_table *t, struct region *r) {
    (void)context;
    for (uint32_t i = 0; t->id != CATALOG_TABLE && i < r->family_count; i++)
        if (dense_suits(&t->schema->families[i], &t->set->file_options) &&
            run_list_bytes(&r->families[i].history) >= DIFF_BLOCKS_FROM_BYTES)
            return 1;
    return 0;
}

/* Without the flag, blocks are written plain. So a failure must not keep space from being freed. */
static void allow_diff_blocks(struct region_set *set) {
    vv_error ignored;
    if (set_visit_regions(set, has_history_to_encode, NULL))
        (void)region_set_add_feature(set, FEATURE_DIFF_BLOCKS, &ignored);
}

int reclaim_cells(struct region_set *set, enum reclaim_effort effort, vv_error *err) {
    if (region_set_flush(set, err) < 0) return vv_error_code(err);
    allow_diff_blocks(set);
    struct reclaiming g = {.effort = effort, .rules = retention_hold_rules(set)};
    vv_error failure;
    if (destroyed_release_all(set, &(uint64_t){0}, &failure) < 0) g.failure = failure;
    struct varve_table *t = NULL;
    for (uint32_t id = CATALOG_TABLE + 1; (t = region_set_table(set, id)) != NULL; id++)
        if (reclaim_table(&g, t) < 0) break;
    rules_release(g.rules);
    workers_wake_compactor(&set->workers);
    return g.failure.code ? vv_fail_as(err, &g.failure) : 0;
}

struct reference_walk {
    reference_visitor *visit;
    void *context;
    vv_error *err;
};

static int walk_run_references(void *context, const struct run *run) {
    const struct reference_walk *w = context;
    return sorted_file_visit_references(run->file, w->visit, w->context, w->err);
}

static int walk_region_references(void *context, struct varve_table *t, struct region *r) {
    (void)t;
    return region_visit_runs(r, walk_run_references, context);
}

int reclaim_visit_references(struct region_set *set, reference_visitor *visit, void *context,
                             vv_error *err) {
    return set_visit_regions(set, walk_region_references,
                             &(struct reference_walk){visit, context, err});
}

static int add_files(void *ids, struct varve_table *t, struct region *r) {
    (void)t;
    return !region_list_files(r, ids);
}

int reclaim_list_files(struct region_set *set, object_ids *out, vv_error *err) {
    if (set_visit_regions(set, add_files, out) != 0) return vv_fail_memory(err);
    VEC_SORT(out, object_compare_ids);
    return 0;
}
