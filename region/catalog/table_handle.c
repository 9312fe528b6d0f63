#include "region/catalog/table_handle.h"

#include <stdlib.h>

#include "region/set_state.h"

struct varve_table *table_new(struct region_set *set, uint32_t id, struct schema_version *latest) {
    struct varve_table *t = latest ? calloc(1, sizeof *t) : NULL;
    if (!t) {
        schema_versions_free(latest);
        return NULL;
    }
    t->backend = set ? set->options.backend : NULL;
    t->set = set;
    t->id = id;
    t->schema_version = latest;
    t->schema = latest->schema;
    return t;
}

void table_free(struct varve_table *t) {
    if (!t) return;
    for (size_t i = 0; i < t->regions.len; i++) region_release(t->regions.at[i]);
    VEC_FREE(&t->regions);
    schema_versions_free(t->schema_version);
    free(t);
}

int table_check_exists(const struct varve_table *t, vv_error *err) {
    if (!t->schema_version->is_drop) return 0;
    return vv_fail(err, -ENOENT, "table '%s' has been dropped", t->schema->name);
}

const struct varve_schema *table_schema_at(const struct varve_table *t, int64_t as_of) {
    const struct schema_version *const e =
        schema_version_at(t->schema_version, as_of == VARVE_PRESENT ? VARVE_FOREVER : as_of);
    return e && !e->is_drop ? e->schema : NULL;
}

size_t table_locate(const struct varve_table *t, vv_slice row) {
    size_t low = 0;
    size_t high = t->regions.len - 1;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (slice_before_end(row, t->regions.at[middle]->end_row))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

size_t table_locate_end(const struct varve_table *t, vv_slice end_row) {
    if (end_row.len == 0) return t->regions.len - 1;
    const size_t index = table_locate(t, end_row);
    return index - slice_equal(t->regions.at[index]->from_row, end_row);
}

int table_rewrite(const struct varve_table *t, const struct region *r, uint32_t family,
                  struct rewrite job, struct iter *source, struct rewritten *out, vv_error *err) {
    static const struct readable all_times;
    struct region_set *const set = t->set;
    pthread_mutex_lock(&set->state_mu);
    struct rules *const rules = rules_hold(set->stored_rules);
    struct erasures *const erasures = erasures_hold(set->erasures);
    pthread_mutex_unlock(&set->state_mu);
    job.shelf = &set->shelf;
    const struct schema_version *const schema_version = t->schema_version;
    job.family = &schema_version->schema->families[family];
    job.gc_rules = &schema_version->gc_rules[family];
    job.origin.table = t->id;
    job.origin.family = family;
    job.origin.version_unit = job.family->version_unit;
    job.from_row = r->from_row;
    if (!t->schema->no_history)
        job.readable = t->id == CATALOG_TABLE ? &all_times : &rules_for(rules, t->id)->readable;
    const int status =
        rewrite_cells(&job, erasures_filter(erasures, t->id, family, source), out, err);
    erasures_release(erasures);
    rules_release(rules);
    return status;
}
