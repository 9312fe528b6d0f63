/* A region has each cell in just one file, so a cell that a later file has too gives the earlier
 * one away. Their times alone prove nothing, since those of regions that were joined interleave. */
#include "region/repair/stale.h"

#include "region/cell/merge_iter.h"
#include "region/repair/finding.h"
#include "region/sstable/sorted_iter.h"

struct comparison {
    const struct region *region;
    const struct store *store;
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
            merge_add(merge, sorted_iter(runs->at[i].file, scope));
}

static int walk(const struct region *r, struct iter *own, struct iter *others, bool is_repeated,
                vv_error *err) {
    const struct position start = position_of_row(r->from_row);
    int has_other = others->ops->seek(others, &start, err);
    int has_own = has_other < 0 ? has_other : own->ops->seek(own, &start, err);
    for (; has_own > 0; has_own = own->ops->next(own, err)) {
        while (has_other > 0 && cell_compare(&others->cell, &own->cell) < 0)
            has_other = others->ops->next(others, err);
        if (has_other < 0) return has_other;
        if ((has_other && cell_compare(&others->cell, &own->cell) == 0) == is_repeated) return 1;
    }
    return has_own;
}

/* Returns whether the suspect has a cell that the others have too; or one that they have not. */
static int has_cell(const struct comparison *c, bool is_repeated, vv_error *err) {
    const struct iter_scope scope = scope_of_all(c->region->end_row);
    struct iter *const own = sorted_iter(c->suspect, &scope);
    struct iter *const others = merge_new(c->store->live.len + c->store->history.len);
    if (others) {
        add_others(c, &c->store->live, c->live_from, &scope, others);
        add_others(c, &c->store->history, through_of(c->suspect), &scope, others);
    }
    const int found =
        own && others ? walk(c->region, own, others, is_repeated, err) : vv_fail_memory(err);
    iter_close(own);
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
    for (struct store *s = r->stores; s < r->stores + r->family_count; s++) {
        for (size_t i = 0; i < s->live.len;) {
            struct sorted_file *const file = s->live.at[i].file;
            const int verdict = must_go((struct comparison){r, s, file, 0}, err);
            if (verdict < 0 && !is_damage(verdict)) return verdict;
            if (verdict <= 0) { /* In doubt it stays, and the salvage deals with the damage. */
                i++;
                continue;
            }
            memmove(&s->live.at[i], &s->live.at[i + 1], (--s->live.len - i) * sizeof(struct run));
            sorted_file_release(file);
        }
    }
    return 0;
}

int stale_drop_files(struct region *r, bool was_one, vv_error *err) {
    /* In this order, or a file could go in favour of one that then goes too. */
    if (was_one && drop_each(r, was_replaced, err) < 0) return vv_error_code(err);
    return drop_each(r, is_redundant, err);
}
