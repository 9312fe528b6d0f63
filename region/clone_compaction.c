#include "region/clone_compaction.h"

#include "region/ancestors.h"
#include "region/set_state.h"

/* An iterator that skips ahead to where the compaction is. */
struct skipping_iter {
    struct iter *cells;
    bool has_started;
    bool has_cell;
};

struct tombstone {
    enum cell_kind kind;
    int64_t version;
    int64_t born;
};

struct compactor {
    struct iter iter;
    struct clone_compaction input;
    const struct gc_rules *gc_rules;
    struct erasures *erasures;
    struct iter *own; /* The runs. Its cell is the next to be looked at. */
    int own_status;
    bool is_own_cell; /* That cell is the one that was yielded. */

    /* These serve the rows that the ancestors' regions at hand all have. */
    size_t ancestor_count; /* 0 while none is held. */
    struct ancestor ancestors[VARVE_MAX_CLONE_DEPTH];
    struct iter_scope inherited_scopes[VARVE_MAX_CLONE_DEPTH];
    struct iter_scope stretch;
    struct skipping_iter whole;     /* The runs and the inherited cells together. */
    struct skipping_iter inherited; /* Only the latter. */

    struct lifespans lifespans; /* Of `whole`. */
    struct buf row;
    struct range_deletes ranges; /* The row's own. */
    time_list needed_ranges;     /* When those that are needed were born, in order. */

    bool in_column;
    struct buf qualifier;
    VEC(struct tombstone) tombstones; /* That the column needs, in the order of cells. */
    size_t tombstones_yielded;
    time_list deaths; /* Of its own puts, likewise. */
    size_t puts_yielded;
};

static struct compactor *as_compactor(struct iter *it) {
    return VV_CONTAINER(it, struct compactor, iter);
}

static bool is_inherited(const struct compactor *c, const struct cell *cell) {
    return cell->born <= c->input.table->fork.time;
}

/* ---- Reading the ancestors ---- */

static int note_step(struct skipping_iter *s, int found) {
    s->has_started = true;
    s->has_cell = found > 0;
    return VV_MIN(found, 0);
}

static int skipping_next(struct skipping_iter *s, vv_error *err) {
    return note_step(s, s->cells->ops->next(s->cells, err));
}

static int skipping_skip_to(struct skipping_iter *s, struct position target, vv_error *err) {
    if (s->has_started) {
        const struct position at = position_of_cell(&s->cells->cell);
        if (!s->has_cell || position_compare(&at, &target) >= 0) return 0;
    }
    return note_step(s, s->cells->ops->seek(s->cells, &target, err));
}

/* Its cell, or NULL if it has left the row. */
static const struct cell *skipping_cell_in(const struct skipping_iter *s, const struct buf *row) {
    return s->has_cell && slice_equal(s->cells->cell.row, buf_slice(row)) ? &s->cells->cell : NULL;
}

static struct iter *merge_own(const struct compactor *c, const struct iter_scope *scope) {
    struct iter *const merge = merge_iter_new(c->input.run_count);
    for (size_t i = 0; merge && i < c->input.run_count; i++)
        merge_iter_add(merge, sorted_iter(c->input.runs[i].file, scope));
    return erasures_filter(c->erasures, c->input.table, c->input.family, merge);
}

/* Leaves room for one more source. */
static struct iter *merge_inherited(struct compactor *c, vv_slice from_row) {
    struct iter_scope visible = c->stretch;
    visible.times = ITER_AT;
    visible.as_of = CELL_ALIVE;
    struct iter *const merge = merge_iter_new(c->ancestor_count + 1);
    for (size_t i = 0; merge && i < c->ancestor_count; i++) {
        const struct ancestor *const a = &c->ancestors[i];
        const struct family_store *const store = &a->region->families[c->input.family];
        struct iter_scope *const scope = &c->inherited_scopes[i];
        if (!ancestor_scope(a, &visible, scope)) continue;
        struct iter *const files = merge_iter_new(family_store_file_count(store, scope));
        if (files) family_store_add_sources(store, files, from_row, scope);
        merge_iter_add(merge, erasures_filter(c->erasures, a->table, c->input.family, files));
    }
    return merge;
}

static void leave_stretch(struct compactor *c) {
    iter_close(c->whole.cells);
    iter_close(c->inherited.cells);
    c->whole = c->inherited = (struct skipping_iter){0};
    ancestors_release(c->ancestors, c->ancestor_count);
    c->ancestor_count = 0;
}

/* Another node may be halfway through erasing an ancestor's files, which only a filter hides. */
static int check_no_new_erasure(const struct compactor *c, vv_error *err) {
    struct region_set *const set = c->input.table->set;
    pthread_mutex_lock(&set->state_mu);
    const bool has_begun = set->erasures && !c->erasures;
    pthread_mutex_unlock(&set->state_mu);
    return has_begun ? vv_fail(err, -EREMOTE, "an erasure has begun") : 0;
}

static int enter_stretch(struct compactor *c, vv_slice row, vv_error *err) {
    const struct varve_table *const t = c->input.table;
    leave_stretch(c);
    const int64_t flushed = t->set->flushed;
    pthread_mutex_lock(&t->set->state_mu);
    ancestors_hold_locked(t, row, false, c->ancestors);
    const uint64_t epoch = t->set->shared.ancestors.epoch;
    pthread_mutex_unlock(&t->set->state_mu);
    c->ancestor_count = t->depth;
    c->stretch = *c->input.scope;
    if (ancestors_load_remote(c->ancestors, c->ancestor_count, epoch, err) < 0 ||
        check_no_new_erasure(c, err) < 0)
        return vv_error_code(err);
    for (const struct ancestor *a = c->ancestors; a < c->ancestors + c->ancestor_count; a++) {
        if (!a->stand_in && ancestor_is_unflushed(a) && flushed < a->until)
            return vv_fail(err, -EREMOTE, "table '%s' has yet to be flushed",
                           a->table->schema->name);
        if (!slice_end_within(c->stretch.end_row, a->region->end_row))
            c->stretch.end_row = a->region->end_row;
    }
    c->inherited.cells = merge_inherited(c, row);
    c->whole.cells = merge_inherited(c, row);
    if (!c->inherited.cells || !c->whole.cells) return vv_fail_memory(err);
    merge_iter_add(c->whole.cells, merge_own(c, &c->stretch));
    return 0;
}

/* ---- Rows ---- */

/* Whether the GC rules alone would not have ended the put by then. */
static bool ends_early(const struct compactor *c, const struct cell *put, int64_t died) {
    return died < gc_rules_expiry(c->gc_rules, put->born);
}

/* A range tombstone is needed if it was the first to cover an inherited put. */
static int find_needed_ranges(struct compactor *c, vv_slice first_qualifier, vv_error *err) {
    struct range_deletes *const ranges = &c->ranges;
    time_list *const needed = &c->needed_ranges;
    const struct position first = {buf_slice(&c->row), true, first_qualifier};
    int status = skipping_skip_to(&c->inherited, first, err);
    for (const struct cell *cell = NULL;
         status == 0 && (cell = skipping_cell_in(&c->inherited, &c->row));
         status = skipping_next(&c->inherited, err)) {
        if (range_deletes_move_to(ranges, cell->qualifier, err) < 0) return vv_error_code(err);
        const int64_t deleted = delete_times_first_after(&ranges->times, cell->born);
        const size_t known = time_list_seek(needed, deleted);
        const bool is_known = known < needed->len && needed->at[known] == deleted;
        if (!is_known && cell_is_put(cell) && ends_early(c, cell, deleted)) {
            if (!VEC_PUSH(needed, deleted)) return vv_fail_memory(err);
            memmove(needed->at + known + 1, needed->at + known,
                    (needed->len - 1 - known) * sizeof deleted);
            needed->at[known] = deleted;
        }
        if (needed->len == ranges->all.len || range_deletes_are_passed(ranges)) break;
    }
    return status;
}

static int enter_row(struct compactor *c, const struct cell *first, vv_error *err) {
    buf_set(&c->row, first->row);
    c->in_column = false;
    c->needed_ranges.len = 0;
    range_deletes_clear(&c->ranges);
    const bool is_at_hand =
        c->ancestor_count > 0 && slice_before_end(first->row, c->stretch.end_row);
    if (buf_check(&c->row, err) < 0 || (!is_at_hand && enter_stretch(c, first->row, err) < 0) ||
        skipping_skip_to(&c->whole, position_of_row(first->row), err) < 0)
        return vv_error_code(err);
    const struct cell *cell = NULL;
    while ((cell = skipping_cell_in(&c->whole, &c->row)) && cell->kind == CELL_DELETE_RANGE) {
        int64_t unused = 0;
        if (lifespans_next(&c->lifespans, cell, &unused, err) < 0 ||
            (!is_inherited(c, cell) && range_deletes_add(&c->ranges, cell, &unused, err) < 0) ||
            skipping_next(&c->whole, err) < 0)
            return vv_error_code(err);
    }
    return c->ranges.all.len > 0 ? find_needed_ranges(c, first->qualifier, err) : 0;
}

/* ---- Columns ---- */

/* What has ended an inherited put may be a put that is about to leave the live files. So a version
 * tombstone of the same time stands in for it, unless a wider tombstone was the cause. */
static bool hide(struct compactor *c, const struct cell *put, int64_t died,
                 int64_t column_deleted) {
    if (died <= c->input.table->fork.time || died > c->input.through || !ends_early(c, put, died))
        return true;
    if (died != lifespans_column_deleted(&c->lifespans, put->born))
        return VEC_PUSH(&c->tombstones,
                        ((struct tombstone){CELL_DELETE_VERSION, put->version, died}));
    if (died == column_deleted) {
        c->tombstones.at[0].born = died;
        c->tombstones_yielded = 0;
    }
    return true;
}

static int enter_column(struct compactor *c, vv_slice qualifier, vv_error *err) {
    buf_set(&c->qualifier, qualifier);
    c->in_column = true;
    c->tombstones.len = c->deaths.len = c->puts_yielded = 0;
    /* The first place is for a column tombstone, and is passed over unless one is needed. */
    c->tombstones_yielded = 1;
    if (c->qualifier.failed ||
        !VEC_PUSH(&c->tombstones, (struct tombstone){.kind = CELL_DELETE_COLUMN}))
        return vv_fail_memory(err);
    int64_t column_deleted = CELL_ALIVE; /* By the clone's oldest column tombstone. */
    int status =
        skipping_skip_to(&c->whole, (struct position){buf_slice(&c->row), true, qualifier}, err);
    for (const struct cell *cell = NULL;
         status == 0 && (cell = skipping_cell_in(&c->whole, &c->row)) &&
         slice_equal(cell->qualifier, qualifier);
         status = skipping_next(&c->whole, err)) {
        int64_t died = CELL_ALIVE;
        if (lifespans_next(&c->lifespans, cell, &died, err) < 0) return vv_error_code(err);
        if (cell->kind == CELL_DELETE_COLUMN && !is_inherited(c, cell)) column_deleted = cell->born;
        if (!cell_is_put(cell)) continue;
        if (is_inherited(c, cell) ? !hide(c, cell, died, column_deleted)
                                  : !VEC_PUSH(&c->deaths, died))
            return vv_fail_memory(err);
    }
    return status;
}

/* ---- The iterator ---- */

static int yield(struct compactor *c, struct cell cell, int64_t died) {
    cell.died = died <= c->input.through ? died : CELL_ALIVE;
    c->iter.cell = cell;
    return 1;
}

/* The inherited cells never go, so only a truncation ends the need for it. */
static int yield_tombstone(struct compactor *c, struct cell cell) {
    return yield(c, cell, gc_rules_truncation(c->gc_rules, cell.born));
}

static int look_ahead(struct compactor *c, const struct cell *cell, vv_error *err) {
    if (!slice_equal(cell->row, buf_slice(&c->row)) && enter_row(c, cell, err) < 0)
        return vv_error_code(err);
    const bool is_known = cell->kind == CELL_DELETE_RANGE ||
                          (c->in_column && slice_equal(cell->qualifier, buf_slice(&c->qualifier)));
    return is_known ? 0 : enter_column(c, cell->qualifier, err);
}

static bool is_needed_range(const struct compactor *c, const struct cell *cell) {
    const size_t index = time_list_seek(&c->needed_ranges, cell->born);
    return cell->kind == CELL_DELETE_RANGE && index < c->needed_ranges.len &&
           c->needed_ranges.at[index] == cell->born;
}

static int settle(struct compactor *c, vv_error *err) {
    for (; c->own_status > 0; c->own_status = c->own->ops->next(c->own, err)) {
        const struct cell *const cell = &c->own->cell;
        if (look_ahead(c, cell, err) < 0)
            return ancestors_explain_failure(c->ancestors, c->ancestor_count, err);
        if (c->tombstones_yielded < c->tombstones.len) {
            const struct tombstone next = c->tombstones.at[c->tombstones_yielded++];
            c->is_own_cell = false;
            return yield_tombstone(c, (struct cell){.row = cell->row,
                                                    .qualifier = cell->qualifier,
                                                    .version = next.version,
                                                    .born = next.born,
                                                    .kind = next.kind});
        }
        c->is_own_cell = true;
        if (is_needed_range(c, cell)) return yield_tombstone(c, *cell);
        if (!cell_is_put(cell)) continue;
        if (c->puts_yielded == c->deaths.len)
            return vv_fail(err, -EBADMSG, "a sorted file's cells are out of order");
        return yield(c, *cell, c->deaths.at[c->puts_yielded++]);
    }
    return c->own_status;
}

static int compactor_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    struct compactor *const c = as_compactor(it);
    c->own_status = c->own->ops->seek(c->own, at_least, err);
    return settle(c, err);
}

static int compactor_next(struct iter *it, vv_error *err) {
    struct compactor *const c = as_compactor(it);
    if (c->is_own_cell) c->own_status = c->own->ops->next(c->own, err);
    return settle(c, err);
}

static int compactor_fetch(struct iter *it, vv_error *err) {
    struct iter *const own = as_compactor(it)->own;
    if (iter_fetch(own, err) < 0) return vv_error_code(err);
    it->cell.value = own->cell.value;
    return 0;
}

static void compactor_close(struct iter *it) {
    struct compactor *const c = as_compactor(it);
    leave_stretch(c);
    iter_close(c->own);
    erasures_release(c->erasures);
    lifespans_free(&c->lifespans);
    buf_free(&c->row);
    range_deletes_free(&c->ranges);
    VEC_FREE(&c->needed_ranges);
    buf_free(&c->qualifier);
    VEC_FREE(&c->tombstones);
    VEC_FREE(&c->deaths);
    free(c);
}

struct iter *clone_compaction_iter(const struct clone_compaction *input) {
    static const struct iter_ops ops = {compactor_seek, compactor_next, compactor_close,
                                        compactor_fetch};
    struct compactor *const c = calloc(1, sizeof *c);
    if (!c) return NULL;
    struct region_set *const set = input->table->set;
    c->iter.ops = &ops;
    c->input = *input;
    c->gc_rules = &input->table->schema_version->gc_rules[input->family];
    lifespans_init(&c->lifespans, c->gc_rules, LIFESPANS_WHOLE);
    pthread_mutex_lock(&set->state_mu);
    c->erasures = erasures_hold(set->erasures);
    pthread_mutex_unlock(&set->state_mu);
    c->own = merge_own(c, input->scope);
    if (c->own) return &c->iter;
    compactor_close(&c->iter);
    return NULL;
}
