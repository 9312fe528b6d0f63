#include "region/catalog/lost_blocks.h"

#include "region/catalog/schema.h"
#include "region/cell/cell_reader.h"

enum filter_mark { /* Stored. */
    SAME_FILTER = 0,
    FILTER_OF_ROWS = 1,
    FILTER_OF_COLUMNS = 2,
};

struct cell cell_before(const struct position *at) {
    return (struct cell){.row = at->row,
                         .qualifier = at->qualifier,
                         .version = INT64_MAX,
                         .born = INT64_MAX,
                         .kind = at->in_columns ? CELL_DELETE_COLUMN : CELL_DELETE_RANGE};
}

int fail_lost_cells(vv_error *err) {
    return vv_fail(err, -EBADMSG, "cells of that time were lost to damage");
}

/* ---- Encoding ---- */

void lost_blocks_put(struct buf *list, const struct lost_block *block, bool shares_filter) {
    buf_put_varint(list, block->after.kind);
    buf_put_sized(list, block->after.row);
    buf_put_sized(list, block->after.qualifier);
    buf_put_signed(list, block->after.version);
    buf_put_signed(list, block->after.born);
    buf_put_varint(list, block->last.in_columns);
    buf_put_sized(list, block->last.row);
    buf_put_sized(list, block->last.qualifier);
    buf_put_signed(list, block->lives.earliest_birth);
    buf_put_signed(list, block->lives.latest_birth);
    buf_put_signed(list, block->lives.latest_death);
    buf_put_varint(list, block->large_len);
    if (shares_filter) {
        buf_put_varint(list, SAME_FILTER);
        return;
    }
    buf_put_varint(list, block->filter.has_columns ? FILTER_OF_COLUMNS : FILTER_OF_ROWS);
    buf_put_sized(list, block->filter.bits);
}

bool lost_blocks_next(struct cursor *list, struct lost_block *block) {
    if (!cursor_more(list)) return false;
    block->after.kind = (enum cell_kind)cursor_bounded(list, CELL_BLOB);
    block->after.row = cursor_sized(list);
    block->after.qualifier = cursor_sized(list);
    block->after.version = cursor_signed(list);
    block->after.born = cursor_signed(list);
    block->last.in_columns = cursor_bounded(list, true);
    block->last.row = cursor_sized(list);
    block->last.qualifier = cursor_sized(list);
    block->lives.earliest_birth = cursor_signed(list);
    block->lives.latest_birth = cursor_signed(list);
    block->lives.latest_death = cursor_signed(list);
    block->large_len = cursor_bounded(list, VARVE_MAX_VALUE);
    const uint32_t mark = cursor_bounded(list, FILTER_OF_COLUMNS);
    if (mark != SAME_FILTER)
        block->filter = (struct bloom_filter){cursor_sized(list), mark == FILTER_OF_COLUMNS};
    return !list->bad;
}

/* ---- What a block may have had ---- */

bool lost_block_may_have_row(const struct lost_block *block, vv_slice row) {
    return slice_compare(block->after.row, row) <= 0 && slice_compare(row, block->last.row) <= 0 &&
           bloom_may_contain(block->filter.bits, bloom_hash(row));
}

bool lost_block_starts_within(const struct lost_block *block, vv_slice row) {
    return block->after.kind != CELL_DELETE_RANGE && slice_equal(block->after.row, row);
}

bool lost_block_keeps_cell(const struct lost_block *block, const struct varve_schema *table) {
    return block->large_len > 0 && !schema_is_system(table);
}

/* Whether the read wants any column that the block may have had, in the row within which it
 * starts. */
static bool may_have_columns(const struct lost_block *block, const struct reader_plan *plan) {
    const vv_slice first = block->after.qualifier;
    const bool ends_within = slice_equal(block->last.row, block->after.row);
    if (!slice_before_end(first, plan->to_qualifier) ||
        (ends_within && slice_compare(block->last.qualifier, plan->from_qualifier) < 0))
        return false;
    for (const vv_slice *q = plan->chosen.at; q && q < plan->chosen.at + plan->chosen.count; q++)
        if (slice_compare(first, *q) <= 0 &&
            (!ends_within || slice_compare(*q, block->last.qualifier) <= 0))
            return true;
    return plan->chosen.count == 0;
}

static bool bears_on(const struct lost_block *block, const struct reader_plan *plan) {
    const struct iter_scope *const scope = &plan->scope;
    if (!scope_has_time(scope, block->lives) || !slice_before_end(block->after.row, scope->end_row))
        return false;
    if (slice_compare(block->last.row, plan->from_row) < 0) return false;
    if (scope->one_row &&
        bloom_check(block->filter, scope->row_hash, scope->one_column) != MAY_HAVE_IT)
        return false;
    const vv_slice last_row = scope->one_row ? plan->from_row : block->last.row;
    return !lost_block_starts_within(block, last_row) || may_have_columns(block, plan);
}

bool lost_blocks_select(vv_slice list, const struct reader_plan *plan, lost_block_list *out) {
    struct lost_block block = {0};
    for (struct cursor c = cursor_over(list); lost_blocks_next(&c, &block);)
        if (bears_on(&block, plan) && !VEC_PUSH(out, block)) return false;
    return true;
}

/* ---- Guarding a read ---- */

struct guard {
    struct iter iter;
    struct iter *source;
    lost_block_list blocks; /* In the order of their starts. */
    size_t next;            /* Seeks have skipped the blocks before this one. */
};

static struct guard *as_guard(struct iter *it) {
    return VV_CONTAINER(it, struct guard, iter);
}

static int compare_starts(const void *left, const void *right) {
    return cell_compare(&((const struct lost_block *)left)->after,
                        &((const struct lost_block *)right)->after);
}

static int check_step(struct guard *g, int found, vv_error *err) {
    if (found < 0) return found;
    if (g->next < g->blocks.len &&
        (!found || cell_compare(&g->source->cell, &g->blocks.at[g->next].after) > 0))
        return fail_lost_cells(err);
    if (found) g->iter.cell = g->source->cell;
    return found;
}

static int guard_seek(struct iter *it, const struct position *at_least, vv_error *err) {
    struct guard *const g = as_guard(it);
    while (g->next < g->blocks.len && position_compare(&g->blocks.at[g->next].last, at_least) < 0)
        g->next++;
    return check_step(g, g->source->ops->seek(g->source, at_least, err), err);
}

static int guard_next(struct iter *it, vv_error *err) {
    struct guard *const g = as_guard(it);
    return check_step(g, g->source->ops->next(g->source, err), err);
}

static int guard_fetch(struct iter *it, vv_error *err) {
    struct guard *const g = as_guard(it);
    if (iter_fetch(g->source, err) < 0) return vv_error_code(err);
    it->cell = g->source->cell;
    return 0;
}

static void guard_close(struct iter *it) {
    struct guard *const g = as_guard(it);
    iter_close(g->source);
    VEC_FREE(&g->blocks);
    free(g);
}

struct iter *lost_blocks_guard(lost_block_list blocks, struct iter *source) {
    static const struct iter_ops ops = {guard_seek, guard_next, guard_close, guard_fetch};
    if (blocks.len == 0) return source;
    struct guard *const g = source ? malloc(sizeof *g) : NULL;
    if (!g) {
        iter_close(source);
        VEC_FREE(&blocks);
        return NULL;
    }
    VEC_SORT(&blocks, compare_starts);
    *g = (struct guard){.iter.ops = &ops, .source = source, .blocks = blocks};
    return &g->iter;
}
