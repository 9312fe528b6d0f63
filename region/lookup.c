/* Finding and walking the tables and regions of a set. */
#include "region/set_state.h"

struct varve_table *region_set_table(struct region_set *set, uint32_t id) {
    pthread_mutex_lock(&set->state_mu);
    struct varve_table *const t = id < set->tables.len ? set->tables.at[id] : NULL;
    pthread_mutex_unlock(&set->state_mu);
    return t;
}

struct region *set_hold_region(struct varve_table *t, vv_slice row) {
    pthread_mutex_lock(&t->set->state_mu);
    struct region *const r = region_hold(table_region_of(t, row));
    pthread_mutex_unlock(&t->set->state_mu);
    return r;
}

void set_rest_region(struct varve_table *t, vv_slice row) {
    struct region *const r = set_hold_region(t, row);
    r->hints.is_resting = true;
    region_release(r);
}

struct region *set_hold_next_region(struct varve_table *t, struct region *previous) {
    const bool is_last = previous && previous->end_row.len == 0;
    struct region *const next =
        is_last ? NULL : set_hold_region(t, previous ? previous->end_row : SLICE_EMPTY);
    region_release(previous);
    return next;
}

int set_visit_regions(struct region_set *set, region_visitor *visit, void *context) {
    struct varve_table *t = NULL;
    int status = 0;
    /* A shared catalog is for whoever has the catalog lock. */
    const uint32_t first = set->options.sharing ? CATALOG_TABLE + 1 : CATALOG_TABLE;
    for (uint32_t id = first; status == 0 && (t = region_set_table(set, id)) != NULL; id++) {
        struct region *r = NULL;
        while (status == 0 && (r = set_hold_next_region(t, r)) != NULL)
            if (!r->is_foreign) status = visit(context, t, r);
        region_release(r);
    }
    return status;
}

void *region_set_owner(const struct varve_table *table) {
    return table->set->options.blobs.context;
}

struct varve_table *region_set_find_table(struct region_set *set, const char *name) {
    struct varve_table *t = NULL;
    for (uint32_t id = 0; (t = region_set_table(set, id)) != NULL; id++)
        if (!t->schema_version->is_drop && strcmp(t->schema->name, name) == 0) break;
    return t;
}
