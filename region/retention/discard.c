#include "region/retention/discard.h"

#include "region/maintenance.h"
#include "region/set_state.h"
#include "region/time_pins.h"

int discard_note_protected(struct varve_table *table, struct discards *d, vv_error *err) {
    struct region_set *const set = table->set;
    bool has_memory = true;
    pthread_mutex_lock(&set->state_mu);
    for (struct link *at = set->pins.next; has_memory && at != &set->pins; at = at->next)
        has_memory = VEC_PUSH(&d->spared, VV_CONTAINER(at, struct time_pin, link)->time);
    pthread_mutex_unlock(&set->state_mu);
    time_list_sort_unique(&d->spared);

    struct rules *const rules = retention_hold_rules(set);
    const int64_t locked_ns = rules_locked_ns(rules, retention_rule_id(table), &set->clock);
    rules_release(rules);
    if (locked_ns == 0)
        d->locked_from = VARVE_FOREVER;
    else
        d->locked_from = locked_ns == VARVE_FOREVER ? 0 : clock_aged(&set->clock, locked_ns);
    return has_memory ? 0 : vv_fail_memory(err);
}

static bool reaches_into(const void *region, const struct region *other, const struct run *run) {
    const struct region *const r = region;
    return other->id != r->id && sorted_file_overlaps(run->file, r->from_row, r->end_row);
}

/* Since a split, other regions may list files with this one's old cells. A repair that had lost its
 * manifest would take those in, and their tombstones would cut its markers short. Freeing a full
 * disk matters more than that, so a failure here stops nothing. */
static void unshare_locked(struct varve_table *t, const struct region *r) {
    vv_error ignored;
    for (struct region *other = NULL; (other = set_hold_next_region(t, other)) != NULL;)
        if (!other->is_remote) (void)compact_runs_locked(t, other, reaches_into, r, &ignored);
}

/* The caller holds compact_mu. A failure that concerns only one family store goes to *skipped. */
static int rewrite_region_locked(struct varve_table *t, const struct region *r,
                                 const struct discards *d, vv_error *skipped, vv_error *err) {
    if (r->is_remote) return shared_refuse(t, r, err);
    unshare_locked(t, r);
    for (uint32_t i = 0; i < r->family_count; i++) {
        if (!(d->families >> i & 1) || compact_discarding_locked(t, r->from_row, i, d, err) == 0)
            continue;
        if (err->code != -EBADMSG && err->code != -ENOSPC) return vv_error_code(err);
        if (skipped->code != -ENOSPC) *skipped = *err;
    }
    return 0;
}

/* The first row of the list that lies beyond the region, or NULL. It may borrow from either. */
static const vv_slice *row_after(const struct discards *d, const struct region *r) {
    const struct discarded_rows *const next = r->end_row.len ? discards_seek(d, r->end_row) : NULL;
    if (!next) return NULL;
    return slice_compare(next->first, r->end_row) > 0 ? &next->first : &r->end_row;
}

/* The row may borrow from the region that is given up. */
static struct region *trade_region(struct varve_table *t, struct region *held, vv_slice row) {
    struct region *const next = set_hold_region(t, row);
    region_release(held);
    return next;
}

uint64_t discard_count_rewritten(struct varve_table *table, const struct discards *d) {
    uint64_t bytes = 0;
    struct region *r = NULL;
    for (const vv_slice *row = d->rows.len ? &d->rows.at[0].first : NULL; row;
         row = row_after(d, r)) {
        r = trade_region(table, r, *row);
        for (uint32_t i = 0; i < r->family_count; i++)
            if (d->families >> i & 1)
                bytes +=
                    run_list_bytes(&r->families[i].live) + run_list_bytes(&r->families[i].history);
    }
    region_release(r);
    return bytes;
}

int discard_rewrite(struct varve_table *table, const struct discards *d, vv_error *err) {
    struct region_set *const set = table->set;
    if (d->rows.len == 0) return 0;
    if ((!d->drops_cells && region_set_add_feature(set, FEATURE_DISCARDED_VALUES, err) < 0) ||
        region_set_flush(set, err) < 0)
        return vv_error_code(err);
    vv_error skipped = {0};
    struct region *r = NULL;
    int status = 0;
    /* Other compactions may run between regions, or flushes could come to wait for this. */
    for (const vv_slice *row = &d->rows.at[0].first; status == 0 && row; row = row_after(d, r)) {
        pthread_mutex_lock(&set->compact_mu);
        r = trade_region(table, r, *row);
        status = rewrite_region_locked(table, r, d, &skipped, err);
        pthread_mutex_unlock(&set->compact_mu);
    }
    region_release(r);
    workers_wake_compactor(&set->workers);
    return status == 0 && skipped.code ? vv_fail_as(err, &skipped) : status;
}
