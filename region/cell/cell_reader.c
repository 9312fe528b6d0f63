#include "region/cell/cell_reader.h"

#include "base/bisect.h"

void reader_init(struct reader *r, struct iter *source, const struct gc_rules *gc_rules,
                 struct reader_plan *plan) {
    *r = (struct reader){.source = source, .plan = plan};
    lifespans_init(&r->lifespans, gc_rules, LIFESPANS_WHOLE);
}

void reader_free(struct reader *r) {
    iter_close(r->source);
    lifespans_free(&r->lifespans);
    buf_free(&r->target);
}

/* Seeks within the current row, to a qualifier or, with `beyond`, to just after it. */
static int seek_column(struct reader *r, vv_slice qualifier, bool beyond, vv_error *err) {
    const size_t row_len = r->source->cell.row.len;
    buf_set(&r->target, r->source->cell.row);
    buf_put(&r->target, qualifier);
    if (beyond) buf_put_u8(&r->target, 0);
    if (buf_check(&r->target, err) < 0) return vv_error_code(err);
    const struct position target = {slice_of(r->target.ptr, row_len), true,
                                    slice_from(buf_slice(&r->target), row_len)};
    return r->source->ops->seek(r->source, &target, err);
}

static int seek_next_row(struct reader *r, vv_error *err) {
    if (r->plan->scope.one_row) return 0;
    buf_set(&r->target, r->source->cell.row);
    buf_put_u8(&r->target, 0);
    if (buf_check(&r->target, err) < 0) return vv_error_code(err);
    const struct position target = position_of_row(buf_slice(&r->target));
    return r->source->ops->seek(r->source, &target, err);
}

/* The first chosen qualifier that is not before this one, or NULL. */
static const vv_slice *first_chosen(struct qualifier_list list, vv_slice qualifier) {
    size_t i;
    BISECT(i, list.count, slice_compare(list.at[i], qualifier) < 0);
    return i < list.count ? &list.at[i] : NULL;
}

/* Sets *visible if the query sees the source's cell, and otherwise moves on. Returns as an
 * iterator's step does. */
static int examine(struct reader *r, bool *visible, vv_error *err) {
    const struct cell *cell = &r->source->cell;
    struct reader_plan *plan = r->plan;
    if (cell->kind != CELL_DELETE_RANGE) {
        if (slice_compare(cell->qualifier, plan->from_qualifier) < 0)
            return seek_column(r, plan->from_qualifier, false, err);
        if (!slice_before_end(cell->qualifier, plan->to_qualifier)) return seek_next_row(r, err);
        if (plan->chosen.count > 0) {
            const vv_slice *const next = first_chosen(plan->chosen, cell->qualifier);
            if (!next) return seek_next_row(r, err);
            if (!slice_equal(*next, cell->qualifier)) return seek_column(r, *next, false, err);
        }
    }
    int64_t died = 0;
    const int is_new_column = lifespans_next(&r->lifespans, cell, &died, err);
    if (is_new_column < 0) return is_new_column;
    if (is_new_column) r->versions_taken = 0;
    if (cell_is_put(cell) && cell->version < plan->min_version)
        return seek_column(r, cell->qualifier, true, err);
    if (cell_is_put(cell) && cell->version > plan->max_version)
        return r->source->ops->next(r->source, err);
    if (plan->scope.times == ITER_UP_TO) {
        r->died = died;
        *visible = cell_is_put(cell);
        return *visible ? 1 : r->source->ops->next(r->source, err);
    }

    if (cell_is_put(cell) && r->versions_taken == plan->versions) {
        /* If the family keeps one version, the rest of the column is dead cells that await
         * compaction. There are usually few, so stepping is cheaper than seeking. */
        if (r->lifespans.gc_rules->versions > 1) return seek_column(r, cell->qualifier, true, err);
    } else if (cell_is_put(cell) && died > plan->expiry_time) {
        r->versions_taken++;
        *visible = true;
        return 1;
    }
    /* No compaction spares a clone's readers its inherited cells, or the tombstones over those. */
    plan->scope.wasted += !plan->forked || (cell_is_put(cell) && cell->born > plan->forked);
    return r->source->ops->next(r->source, err);
}

int reader_next(struct reader *r, vv_error *err) {
    const struct position start = position_of_row(r->plan->from_row);
    if (r->plan->scope.times == ITER_CHANGED && r->started) return seek_next_row(r, err);
    int found = r->started ? r->source->ops->next(r->source, err)
                           : r->source->ops->seek(r->source, &start, err);
    r->started = true;
    bool visible = r->plan->scope.times == ITER_CHANGED;
    while (found > 0 && !visible) found = examine(r, &visible, err);
    return found;
}
