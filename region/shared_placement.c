/* Tells which node has which rows, records the owners of new regions, and hands regions over to
 * other nodes. */
#include <inttypes.h>

#include "base/log.h"
#include "region/layout.h"
#include "region/maintenance.h"
#include "region/set_state.h"

enum {
    MAX_CATALOG_FILES = 8
};

struct region *shared_new_remote(uint64_t id, uint32_t table, vv_slice from_row, vv_slice end_row,
                                 uint64_t owner) {
    struct region *const r = region_new(id, table, 0, from_row, end_row);
    if (!r) return NULL;
    r->is_remote = true;
    r->owner = owner;
    return r;
}

int shared_refuse(const struct varve_table *t, const struct region *r, vv_error *err) {
    if (r->is_unloadable)
        return vv_fail(err, -EBADMSG, "the manifest of region %016" PRIx64 " is damaged", r->id);
    return vv_fail(err, -EREMOTE, "another server has those rows of table '%s'", t->schema->name);
}

static uint64_t owner_of(const struct varve_table *t, const struct region *r) {
    return r->is_remote ? r->owner : t->set->options.sharing->node;
}

uint64_t shared_owner_of(struct varve_table *table, vv_slice row) {
    pthread_mutex_lock(&table->set->state_mu);
    const uint64_t owner = owner_of(table, table_region_of(table, row));
    pthread_mutex_unlock(&table->set->state_mu);
    return owner;
}

int shared_find_span(struct varve_table *table, vv_slice from_row, vv_slice end_row, bool at_end,
                     struct owned_rows *out, vv_error *err) {
    pthread_mutex_lock(&table->set->state_mu);
    struct region *const *const regions = table->regions.at;
    const size_t first = table_locate(table, from_row);
    const size_t last = VV_MAX(table_locate_end(table, end_row), first);
    size_t low = at_end ? last : first;
    size_t high = low;
    out->owner = owner_of(table, regions[low]);
    while (low > first && owner_of(table, regions[low - 1]) == out->owner) low--;
    while (high < last && owner_of(table, regions[high + 1]) == out->owner) high++;
    buf_set(&out->from_row, low == first ? from_row : regions[low]->from_row);
    buf_set(&out->end_row, high == last ? end_row : regions[high]->end_row);
    pthread_mutex_unlock(&table->set->state_mu);
    return out->from_row.failed || out->end_row.failed ? vv_fail_memory(err) : 0;
}

void owned_rows_free(struct owned_rows *span) {
    buf_free(&span->from_row);
    buf_free(&span->end_row);
}

int shared_check_range(struct varve_table *table, vv_slice from_row, vv_slice end_row,
                       vv_error *err) {
    pthread_mutex_lock(&table->set->state_mu);
    size_t i = table_locate(table, from_row);
    const size_t last = table_locate_end(table, end_row);
    while (i < last && !table->regions.at[i]->is_remote) i++;
    const struct region *const r = table->regions.at[i];
    const int status = r->is_remote ? shared_refuse(table, r, err) : 0;
    pthread_mutex_unlock(&table->set->state_mu);
    return status;
}

int shared_check_batch(struct region_set *set, vv_slice batch, vv_error *err) {
    int status = 0;
    pthread_mutex_lock(&set->state_mu);
    for (struct cursor c = cursor_over(batch); status == 0 && cursor_more(&c);) {
        const struct mutation m = mutation_get(&c);
        const struct varve_table *const t = set->tables.at[m.table];
        const struct region *const r = table_region_of(t, m.column.row);
        if (r->is_remote) status = shared_refuse(t, r, err);
    }
    pthread_mutex_unlock(&set->state_mu);
    return status;
}

int shared_visit_regions(struct region_set *set, ownership_visitor *visit, void *context) {
    struct varve_table *t = NULL;
    int status = 0;
    for (uint32_t id = CATALOG_TABLE + 1; status == 0 && (t = region_set_table(set, id)) != NULL;
         id++) {
        struct region *r = NULL;
        while (status == 0 && (r = set_hold_next_region(t, r)) != NULL && !t->is_released)
            status = visit(context, t, r->id, r->from_row, owner_of(t, r));
        region_release(r);
    }
    return status;
}

/* ---- Splits and merges ---- */

int shared_begin_change(struct region_set *set, vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    if (!sharing) return 0;
    if (sharing->take_catalog_lock(sharing->context, err) < 0) return vv_error_code(err);
    if (shared_refresh(set, REFRESH_TABLES, err) == 0) return 0;
    sharing->release_catalog_lock(sharing->context);
    return vv_error_code(err);
}

void shared_end_change(struct region_set *set) {
    const struct sharing *const sharing = set->options.sharing;
    if (!sharing) return;
    shared_compact_catalog(set);
    sharing->release_catalog_lock(sharing->context);
}

void shared_compact_catalog(struct region_set *set) {
    struct varve_table *const catalog = region_set_table(set, CATALOG_TABLE);
    pthread_mutex_lock(&set->shared.refresh_mu);
    struct region *const r = set_hold_region(catalog, SLICE_EMPTY);
    const struct family_store *const files = &r->families[0];
    vv_error err;
    int status = 0;
    if (files->live.len > MAX_CATALOG_FILES)
        status = compact_live_locked(catalog, SLICE_EMPTY, 0, &err);
    if (status == 0 && files->history.len > MAX_CATALOG_FILES)
        status = compact_history_locked(catalog, SLICE_EMPTY, 0, &err);
    region_release(r);
    pthread_mutex_unlock(&set->shared.refresh_mu);
    if (status < 0 && status != -ECANCELED) vv_log(VV_LOG_WARNING, "%s", err.msg);
}

static struct ownership record_for(struct region_set *set, uint64_t region, uint64_t node) {
    const int64_t last_commit = set->last_commit;
    return (struct ownership){region, node, last_commit, clock_tick(&set->clock)};
}

int shared_record_ownership(struct region_set *set, struct region *const *regions, size_t count,
                            vv_error *err) {
    const struct sharing *const sharing = set->options.sharing;
    struct ownership records[2];
    VV_ASSERT(count <= VV_COUNT(records));
    for (size_t i = 0; i < count; i++) records[i] = record_for(set, regions[i]->id, sharing->node);
    return sharing->write_owners(sharing->context, records, count, err);
}

/* ---- Handing over ---- */

struct handover {
    struct region_set *set;
    const uint64_t *regions;
    size_t count;
    uint64_t successor;
    ownership_list records;
};

static bool is_named(const struct handover *h, uint64_t region) {
    for (size_t i = 0; i < h->count; i++)
        if (h->regions[i] == region) return true;
    return h->regions == NULL;
}

static int give_up_locked(struct handover *h, struct varve_table *t, vv_error *err) {
    if (t->is_released) return 0;
    region_list next = {0};
    bool has_memory = VEC_RESERVE(&next, t->regions.len);
    for (size_t i = 0; has_memory && i < t->regions.len; i++) {
        struct region *const r = t->regions.at[i];
        const bool goes = !r->is_remote && is_named(h, r->id);
        next.at[i] = goes ? shared_new_remote(r->id, t->id, r->from_row, r->end_row, h->successor)
                          : region_hold(r);
        next.len++;
        has_memory =
            next.at[i] && (!goes || VEC_PUSH(&h->records, record_for(h->set, r->id, h->successor)));
    }
    if (has_memory) layout_exchange(t, &next);
    for (size_t i = 0; i < next.len; i++) region_release(next.at[i]);
    VEC_FREE(&next);
    return has_memory ? 0 : vv_fail_memory(err);
}

/* The regions become remote before the clock is read, so that the new owner's lower bound is later
 * than every read that this set has served. */
static int hand_over_locked(struct handover *h, vv_error *err) {
    struct region_set *const set = h->set;
    const struct sharing *const sharing = set->options.sharing;
    int status = 0;
    for (size_t id = CATALOG_TABLE + 1; status == 0 && id < set->tables.len; id++)
        status = give_up_locked(h, set->tables.at[id], err);
    const int64_t lower_bound = clock_tick(&set->clock);
    for (size_t i = 0; i < h->records.len; i++) h->records.at[i].lower_bound = lower_bound;
    /* If this fails for certain, the records still name this set, which takes the regions up
     * again. */
    if (status == 0 && h->records.len > 0)
        status = sharing->write_owners(sharing->context, h->records.at, h->records.len, err);
    return status;
}

int shared_hand_over(struct region_set *set, const uint64_t *regions, size_t count,
                     uint64_t successor, vv_error *err) {
    /* Most of the flushing is done while commits go on. */
    if (region_set_flush(set, err) < 0) return vv_error_code(err);
    struct handover h = {set, regions, count, successor, {0}};
    pthread_mutex_lock(&set->compact_mu);
    shared_pause(set);
    int status = region_set_flush(set, err);
    pthread_mutex_lock(&set->shared.refresh_mu);
    pthread_mutex_lock(&set->layout_mu);
    if (status == 0) status = hand_over_locked(&h, err);
    pthread_mutex_unlock(&set->layout_mu);
    pthread_mutex_unlock(&set->shared.refresh_mu);
    shared_resume(set);
    pthread_mutex_unlock(&set->compact_mu);
    VEC_FREE(&h.records);
    return status;
}
