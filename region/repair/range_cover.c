/* Covers a table with regions: those of its manifests, and between them new ones made from
 * files. */
#include "region/cell/iter.h"
#include "region/repair/finding.h"
#include "region/repair/inventory.h"
#include "region/repair/superseded.h"
#include "region/sstable/sorted_file.h"

/* ---- Stale files ---- */

/* A region that is made from all the files with its rows may get one that it had compacted away,
 * because a neighbour still shares it. That would bring back what the region had deleted.
 *
 * A region has each cell in just one file, so a file is stale if a later one has one of its cells
 * too. Their times alone prove nothing, since those of merged regions interleave. */

struct comparison {
    const struct region *region;
    const struct family_store *store;
    struct sorted_file *suspect;
    int64_t live_from; /* The earliest `through` of the live files that it is compared with. */
};

static int64_t through_of(const struct sorted_file *file) {
    return sorted_file_summary(file)->origin.through;
}

static void add_others(const struct comparison *c, const run_list *runs, int64_t from,
                       const struct iter_scope *scope, struct iter *merge) {
    for (size_t i = 0; i < runs->len; i++)
        if (runs->at[i].file != c->suspect && through_of(runs->at[i].file) >= from)
            merge_iter_add(merge, sorted_iter(runs->at[i].file, scope));
}

static int walk(const struct region *r, struct iter *suspect, struct iter *others, bool is_repeated,
                vv_error *err) {
    const struct position start = position_of_row(r->from_row);
    int has_other = others->ops->seek(others, &start, err);
    int has_suspect = has_other < 0 ? has_other : suspect->ops->seek(suspect, &start, err);
    for (; has_suspect > 0; has_suspect = suspect->ops->next(suspect, err)) {
        while (has_other > 0 && cell_compare(&others->cell, &suspect->cell) < 0)
            has_other = others->ops->next(others, err);
        if (has_other < 0) return has_other;
        if ((has_other && cell_compare(&others->cell, &suspect->cell) == 0) == is_repeated)
            return 1;
    }
    return has_suspect;
}

/* Returns whether the suspect has a cell that the other files have too, or without `is_repeated`
 * one that they lack. */
static int has_cell(const struct comparison *c, bool is_repeated, vv_error *err) {
    const struct iter_scope scope = scope_of_all(c->region->end_row);
    struct iter *const suspect = sorted_iter(c->suspect, &scope);
    struct iter *const others = merge_iter_new(c->store->live.len + c->store->history.len);
    if (others) {
        add_others(c, &c->store->live, c->live_from, &scope, others);
        add_others(c, &c->store->history, through_of(c->suspect), &scope, others);
    }
    const int found = suspect && others ? walk(c->region, suspect, others, is_repeated, err)
                                        : vv_fail_memory(err);
    iter_close(suspect);
    iter_close(others);
    return found;
}

static int was_replaced(struct comparison c, vv_error *err) {
    c.live_from = through_of(c.suspect) + 1;
    return has_cell(&c, true, err);
}

/* Of a file and its rewrite, which have one time, either will do. */
static int is_redundant(struct comparison c, vv_error *err) {
    c.live_from = through_of(c.suspect);
    const int is_needed = has_cell(&c, false, err);
    return is_needed < 0 ? is_needed : !is_needed;
}

static int drop_each(struct region *r, int (*must_go)(struct comparison, vv_error *),
                     vv_error *err) {
    for (struct family_store *s = r->families; s < r->families + r->family_count; s++) {
        for (size_t i = 0; i < s->live.len;) {
            const int verdict = must_go((struct comparison){r, s, s->live.at[i].file, 0}, err);
            if (verdict < 0 && !is_damage(verdict)) return verdict;
            if (verdict > 0)
                run_list_remove(&s->live, i);
            else /* In doubt it stays, and the salvage deals with the damage. */
                i++;
        }
    }
    return 0;
}

/* Takes the stale files out of a new region. Unless it `was_one` region before, a file may be
 * stale in only some of its rows, and is dropped only if no cell goes with it. */
static int drop_stale_files(struct region *r, bool was_one, vv_error *err) {
    /* In this order, or a file could go in favour of one that then goes too. */
    if (was_one && (drop_each(r, was_replaced, err) < 0 || superseded_drop(r, err) < 0))
        return vv_error_code(err);
    return drop_each(r, is_redundant, err);
}

/* ---- Choosing regions ---- */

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

static bool may_belong(const struct inventory_file *found_file, const struct region *r) {
    if (!found_file->file) return false;
    const struct sorted_origin *origin = &sorted_file_summary(found_file->file)->origin;
    return origin->table == r->table && origin->family < r->family_count &&
           sorted_file_overlaps(found_file->file, r->from_row, r->end_row);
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
        const struct inventory_file *const found_file = &inventory->files.at[i];
        if (!may_belong(found_file, r)) continue;
        const struct sorted_summary *summary = sorted_file_summary(found_file->file);
        /* A flush that may not have finished is left to the log. */
        if (summary->origin.through > flushed) continue;
        if (region_add_file(r, found_file->file, summary->bytes)) continue;
        region_release(r);
        return NULL;
    }
    for (uint32_t i = 0; r && i < r->family_count; i++)
        VEC_SORT(&r->families[i].live, compare_ages);
    if (r) r->through = flushed;
    return r;
}

static int mark_used(void *context, const struct run *run) {
    struct inventory_file *const found_file =
        inventory_find(context, sorted_file_summary(run->file)->id);
    if (found_file) found_file->is_used = true;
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
            if (r && drop_stale_files(r, was_one, err) < 0) {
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
