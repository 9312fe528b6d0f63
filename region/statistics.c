/* Describes a set's regions, sizes and times. */
#include "region/compaction/picker.h"
#include "region/set_state.h"

struct listing {
    varve_region_visitor *visit;
    void *context;
};

static int describe(void *context, struct varve_table *t, struct region *r) {
    const struct listing *listing = context;
    struct varve_region region = {.table = t->schema->name,
                                  .id = r->id,
                                  .from_row = r->from_row,
                                  .to_row = r->end_row,
                                  .is_dropped = t->schema_version->is_drop,
                                  .server = ""};
    for (uint32_t i = 0; i < r->family_count; i++) {
        const struct family_store *s = &r->families[i];
        region.live_files += (uint32_t)s->live.len;
        region.history_files += (uint32_t)s->history.len;
        region.live_bytes += run_list_bytes(&s->live);
        region.history_bytes += run_list_bytes(&s->history);
    }
    return listing->visit(listing->context, &region);
}

int region_set_list(struct region_set *set, varve_region_visitor *visit, void *context) {
    return set_visit_regions(set, describe, &(struct listing){visit, context});
}

static int add_region(void *context, const struct varve_region *region) {
    struct varve_status *status = context;
    status->tables += region->from_row.len == 0 && !region->is_dropped;
    status->regions++;
    status->live_bytes += region->live_bytes;
    status->history_bytes += region->history_bytes;
    return 0;
}

int64_t region_set_created(const struct region_set *set) {
    return set->created;
}

uint64_t region_set_log_bytes(struct region_set *set) {
    return wal_bytes(set->wal);
}

void region_set_status(struct region_set *set, struct varve_status *out) {
    const struct features features = set_get_features(set);
    out->format = features_format(&features);
    out->created = set->created;
    out->last_commit = set->last_commit;
    out->clock_lead_ns = clock_lead(&set->clock);
    (void)region_set_list(set, add_region, out);
    region_set_measure_memory(set, out);
}

void region_set_measure_memory(struct region_set *set, struct varve_status *out) {
    out->log_bytes = wal_bytes(set->wal);
    pthread_mutex_lock(&set->commit_mu);
    pthread_mutex_lock(&set->state_mu);
    out->is_erasing = set->erasures != NULL;
    out->memstore_bytes =
        set->active->arena.used_bytes + (set->frozen ? set->frozen->arena.used_bytes : 0);
    pthread_mutex_unlock(&set->state_mu);
    pthread_mutex_unlock(&set->commit_mu);
}

static int add_run(void *context, const struct run *run) {
    struct varve_statistics *out = context;
    const struct sorted_summary *const file = sorted_file_summary(run->file);
    const double fraction = VV_MIN((double)run->bytes / (double)file->bytes, 1);
    out->cell_bytes += run->bytes;
    out->cell_raw_bytes += (uint64_t)(fraction * (double)file->raw_size);
    out->referenced_bytes += (uint64_t)(fraction * (double)file->referenced_bytes);
    return 0;
}

static int add_statistics(void *context, struct varve_table *t, struct region *r) {
    struct varve_statistics *out = context;
    for (uint32_t i = 0; i < r->family_count; i++) {
        const int64_t cleared = t->schema_version->gc_rules[i].cleared;
        const struct run_window due =
            picker_choose(&r->families[i], r->hints.wasted[i], cleared, t->parent != NULL).window;
        const run_list *const runs = family_store_runs(&r->families[i], due.in_history);
        out->backlog_files += due.count;
        for (size_t j = 0; j < due.count; j++) out->backlog_bytes += runs->at[due.first + j].bytes;
    }
    return region_visit_runs(r, add_run, out);
}

void region_set_statistics(struct region_set *set, struct varve_statistics *out) {
    /* Without the lock, a flush could have its references counted twice, or not at all. */
    pthread_mutex_lock(&set->flush_mu);
    (void)set_visit_regions(set, add_statistics, out);
    out->referenced_bytes +=
        set->active->referenced_bytes + (set->frozen ? set->frozen->referenced_bytes : 0);
    pthread_mutex_unlock(&set->flush_mu);
}
