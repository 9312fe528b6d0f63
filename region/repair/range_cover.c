#include "region/repair/range_cover.h"

#include "region/repair/stale.h"

struct tally {
    const struct inventory *inventory;
    size_t missing;
};

static int count_missing(void *context, const struct run *run) {
    struct tally *tally = context;
    tally->missing += !inventory_find(tally->inventory, sorted_file_summary(run->file)->id);
    return 0;
}

static size_t missing_files(const struct inventory *inventory, const struct region *r) {
    struct tally tally = {inventory, 0};
    (void)region_visit_runs(r, count_missing, &tally);
    return tally.missing;
}

/* A crash in a split or a merge leaves the manifests of before and after. The one that has been
 * flushed since is the true one; and if neither has, either will do that still has its files. */
static bool is_better(const struct inventory *inventory, const struct region *a,
                      const struct region *b) {
    const int order = slice_compare(a->from_row, b->from_row);
    if (order != 0) return order < 0;
    if (a->through != b->through) return a->through > b->through;
    const size_t missing[] = {missing_files(inventory, a), missing_files(inventory, b)};
    if (missing[0] != missing[1]) return missing[0] < missing[1];
    return slice_end_within(b->end_row, a->end_row);
}

/* The first that starts at or after a row, or NULL. */
static struct region *find_next(const struct inventory *inventory, const struct varve_table *t,
                                vv_slice row) {
    struct region *best = NULL;
    for (size_t i = 0; i < inventory->regions.len; i++) {
        struct region *const r = inventory->regions.at[i];
        if (r->table == t->id && r->family_count <= t->schema->family_count &&
            slice_compare(r->from_row, row) >= 0 && slice_before_end(r->from_row, r->end_row) &&
            (!best || is_better(inventory, r, best)))
            best = r;
    }
    return best;
}

static bool may_belong(const struct stocked_file *stocked, const struct region *r) {
    if (!stocked->file) return false;
    const struct sorted_origin *origin = &sorted_file_summary(stocked->file)->origin;
    return origin->table == r->table && origin->family < r->family_count &&
           sorted_file_overlaps(stocked->file, r->from_row, r->end_row);
}

static int compare_ages(const void *left, const void *right) {
    return VV_ORDER(sorted_file_summary(((const struct run *)left)->file)->origin.through,
                    sorted_file_summary(((const struct run *)right)->file)->origin.through);
}

static struct region *make_from_files(const struct inventory *inventory,
                                      const struct varve_table *t, vv_slice from_row,
                                      vv_slice end_row, int64_t flushed) {
    struct region *r = region_new(0, t->id, t->schema->family_count, from_row, end_row);
    for (size_t i = 0; r && i < inventory->files.len; i++) {
        const struct stocked_file *const stocked = &inventory->files.at[i];
        if (!may_belong(stocked, r)) continue;
        const struct sorted_summary *summary = sorted_file_summary(stocked->file);
        /* A flush that may not have finished is left to the log. */
        if (summary->origin.through > flushed) continue;
        if (store_add(&r->stores[summary->origin.family], stocked->file, summary->bytes)) continue;
        region_release(r);
        return NULL;
    }
    for (uint32_t i = 0; r && i < r->family_count; i++) VEC_SORT(&r->stores[i].live, compare_ages);
    if (r) r->through = flushed;
    return r;
}

static int mark_used(void *context, const struct run *run) {
    struct stocked_file *const stocked =
        inventory_find(context, sorted_file_summary(run->file)->id);
    if (stocked) stocked->is_used = true;
    return 0;
}

int range_cover(struct inventory *inventory, struct varve_table *t, int64_t flushed,
                vv_error *err) {
    bool has_gap = false;
    vv_slice row = SLICE_EMPTY;
    do {
        struct region *r = find_next(inventory, t, row);
        if (r && slice_equal(r->from_row, row)) {
            (void)region_hold(r);
        } else {
            vv_slice end_row = r ? r->from_row : SLICE_EMPTY;
            const bool was_one = boundaries_find(&inventory->boundaries, t->id, row, &end_row);
            r = make_from_files(inventory, t, row, end_row, flushed);
            if (r && stale_drop_files(r, was_one, err) < 0) {
                region_release(r);
                return vv_error_code(err);
            }
            has_gap = true;
        }
        if (!r || !VEC_PUSH(&t->regions, r)) {
            region_release(r);
            return vv_fail_memory(err);
        }
        (void)region_visit_runs(r, mark_used, inventory);
        row = r->end_row;
    } while (row.len > 0);
    return has_gap;
}
