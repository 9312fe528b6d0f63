#include "region/family_scan.h"

#include "region/cell/iter.h"
#include "region/compaction/picker.h"
#include "region/fork_times.h"
#include "region/set_state.h"
#include "region/sstable/bloom.h"

static const struct gc_rules *gc_rules_of(const struct family_scan *f,
                                          const struct scan_sources *sources) {
    return gc_rules_at(&sources->schema_version->gc_rules[f->family], f->plan.scope.as_of);
}

static void adopt_plan(struct family_scan *f, const struct scan_sources *sources,
                       const struct reader_plan *plan) {
    struct iter_scope *const scope = &f->plan.scope;
    f->plan = *plan;
    f->plan.chosen = f->chosen;
    f->plan.expiry_time = VV_MAX(plan->expiry_time, scope->as_of);
    if (scope->one_row) scope->row_hash = bloom_hash(plan->from_row);
    if (scope->one_row && f->chosen.count == 1) scope->one_column = f->chosen.at;
    scope->is_high_priority = sources->schema_version->schema->families[f->family].in_memory;
    const struct gc_rules *const gc_rules = gc_rules_of(f, sources);
    /* New GC rules may have changed any row. */
    if (scope->times == ITER_CHANGED && gc_rules->since > scope->since) scope->since = 0;
    if (scope->times == ITER_AT) scope->since = gc_rules->cleared;
}

/* One table's part in the scan: the table that is read, or one of its ancestors. */
struct layer {
    const struct varve_table *table;
    const struct family_store *store;
    const struct memstore *const *memstores; /* Two. */
    struct iter_scope *scope;
};

/* Returns how many there are. */
static size_t list_layers(struct family_scan *f, const struct scan_sources *sources,
                          struct layer *out) {
    size_t count = 0;
    out[count++] = (struct layer){sources->table, &sources->region->families[f->family],
                                  f->memstores, &f->plan.scope};
    for (size_t i = 0; i < sources->ancestor_count; i++) {
        const struct ancestor *const a = &sources->ancestors[i];
        struct inherited *const inherited = &f->inherited[i];
        if (ancestor_scope(a, &f->plan.scope, &inherited->scope))
            out[count++] = (struct layer){a->table, &a->region->families[f->family],
                                          inherited->memstores, &inherited->scope};
    }
    return count;
}

/* A repair has put the present right, so only reads of the past can meet what it lost. One table's
 * records suffice, since a repair repeats an ancestor's losses as the clone's. */
static int check_losses(const struct family_scan *f, const struct scan_sources *sources,
                        lost_block_list *to_guard, vv_error *err) {
    const struct iter_scope *const scope = &f->plan.scope;
    const struct varve_table *const t = table_shown_at(sources->table, scope->as_of);
    struct region_set *const set = t->set;
    if (scope->times != ITER_AT || sources->is_present || scope->as_of >= set->last_commit)
        return 0;
    const int status =
        loss_records_check(&set->loss_records, t->id, f->family, &f->plan, to_guard, err);
    size_t count = 0;
    for (size_t i = 0; i < to_guard->len; i++)
        if (!lost_block_keeps_cell(&to_guard->at[i], t->schema))
            to_guard->at[count++] = to_guard->at[i];
    to_guard->len = count;
    if (status < 0 || count == 0) VEC_FREE(to_guard);
    return status;
}

static size_t count_sources(const struct family_scan *f, const struct layer *layer) {
    return VV_COUNT(f->memstores) + family_store_file_count(layer->store, layer->scope);
}

static void add_sources(const struct family_scan *f, const struct layer *layer,
                        struct iter *merge) {
    for (size_t i = 0; i < VV_COUNT(f->memstores); i++)
        if (memstore_is_in_scope(layer->memstores[i], layer->scope))
            merge_iter_add(merge, memstore_iter(layer->memstores[i], layer->scope));
    family_store_add_sources(layer->store, merge, f->plan.from_row, layer->scope);
}

/* An erasure names one table, so that table's cells are filtered before they meet the others'. */
static struct iter *filter_erased(const struct family_scan *f, const struct layer *layer,
                                  const struct erasures *erasures) {
    struct iter *const stored = merge_iter_new(count_sources(f, layer));
    if (stored) add_sources(f, layer, stored);
    return erasures_filter(erasures, layer->table, f->family, stored);
}

static struct iter *merge_layers(struct family_scan *f, const struct scan_sources *sources) {
    struct layer layers[1 + VARVE_MAX_CLONE_DEPTH];
    const size_t layer_count = list_layers(f, sources, layers);
    size_t source_count = 0;
    for (size_t i = 0; i < layer_count; i++) source_count += count_sources(f, &layers[i]);
    struct iter *const merge = merge_iter_new(source_count);
    for (size_t i = 0; merge && i < layer_count; i++) {
        if (sources->erasures)
            merge_iter_add(merge, filter_erased(f, &layers[i], sources->erasures));
        else
            add_sources(f, &layers[i], merge);
    }
    return merge;
}

int family_scan_open(struct family_scan *f, const struct scan_sources *sources,
                     const struct reader_plan *plan, vv_error *err) {
    lost_block_list lost = {0};
    adopt_plan(f, sources, plan);
    if (check_losses(f, sources, &lost, err) < 0) return vv_error_code(err);
    struct iter *const source = lost_blocks_guard(lost, merge_layers(f, sources));
    if (!source) return vv_fail_memory(err);
    reader_init(&f->reader, source, gc_rules_of(f, sources), &f->plan);
    f->is_open = true;
    return family_scan_advance(f, sources, err);
}

static bool is_unreadable(const struct family_scan *f, const struct scan_sources *sources) {
    if (!sources->rules) return false;
    const struct reader *const r = &f->reader;
    const int64_t as_of = f->plan.scope.as_of;
    if (sources->schema_version->schema->no_history) return r->died <= as_of;
    const int64_t seen = table_readable_after(sources->table, sources->rules, r->source->cell.born);
    return seen >= r->died || seen > as_of;
}

int family_scan_advance(struct family_scan *f, const struct scan_sources *sources, vv_error *err) {
    int found = reader_next(&f->reader, err);
    while (found > 0 && is_unreadable(f, sources)) found = reader_next(&f->reader, err);
    f->has_cell = found > 0;
    return found < 0 ? found : 0;
}

/* Tells the compactor what it cost to pass over dead cells. */
static void report_waste(const struct family_scan *f, const struct scan_sources *sources) {
    const struct iter_scope *const scope = &f->plan.scope;
    /* A compaction helps reads of the present. It also helps a user's scan of history, which wastes
     * work only in a memstore, where each page of results sorts the whole column. */
    const bool would_gain = scope->times == ITER_AT ? sources->is_present : !scope->bypasses_cache;
    if (scope->wasted == 0 || !would_gain) return;
    struct region *const r = sources->region;
    const uint64_t total =
        atomic_fetch_add(&r->hints.wasted[f->family], scope->wasted) + scope->wasted;
    if (!r->hints.is_backing_off && picker_is_wasteful(&r->families[f->family], total))
        workers_wake_compactor(&sources->table->set->workers);
}

void family_scan_close(struct family_scan *f, const struct scan_sources *sources) {
    if (!f->is_open) return;
    reader_free(&f->reader);
    report_waste(f, sources);
    f->is_open = f->has_cell = false;
}

int family_scan_yield(const struct family_scan *f, struct varve_cell *out, vv_error *err) {
    const struct cell *const cell = &f->reader.source->cell;
    if (f->plan.scope.times == ITER_CHANGED) {
        *out = (struct varve_cell){.column = {.row = cell->row, .family = f->family}};
        return 1;
    }
    *out = (struct varve_cell){
        .column = {cell->row, f->family, cell->qualifier},
        .version = cell->version,
        .committed = cell->born,
        .ended = f->plan.scope.times == ITER_UP_TO ? f->reader.died : 0,
        .is_blob = cell->kind == CELL_BLOB,
        .value = cell->kind == CELL_BLOB ? SLICE_EMPTY : cell->value,
    };
    return out->is_blob && blob_name_get(cell->value, &out->blob, err) < 0 ? vv_error_code(err) : 1;
}

static int find_last_row(const struct family_scan *f, const struct layer *layer, struct buf *row,
                         vv_error *err) {
    for (size_t i = 0; i < VV_COUNT(f->memstores); i++)
        if (layer->memstores[i])
            buf_raise(row, memstore_row_before(layer->memstores[i], layer->scope->end_row));
    return family_store_find_last_row(layer->store, f->plan.from_row, layer->scope, row, err);
}

int family_scan_find_last_row(struct family_scan *f, const struct scan_sources *sources,
                              const struct reader_plan *plan, struct buf *row, vv_error *err) {
    lost_block_list lost = {0};
    adopt_plan(f, sources, plan);
    int status = check_losses(f, sources, &lost, err);
    struct layer layers[1 + VARVE_MAX_CLONE_DEPTH];
    const size_t layer_count = list_layers(f, sources, layers);
    for (size_t i = 0; status == 0 && i < layer_count; i++)
        status = find_last_row(f, &layers[i], row, err);
    for (size_t i = 0; status == 0 && i < lost.len; i++) {
        const vv_slice last = lost.at[i].last.row;
        /* Reading a block's last row will fail if it needs the block. Its other rows are
         * unknown. */
        if (slice_before_end(last, plan->scope.end_row)) {
            buf_raise(row, last);
            status = buf_check(row, err);
        } else {
            status = fail_lost_cells(err);
        }
    }
    VEC_FREE(&lost);
    return status;
}
