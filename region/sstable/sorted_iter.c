/* The iterator over a sorted file, which descends through its two levels of index to the data
 * blocks. */
#include "region/sstable/bloom.h"
#include "region/sstable/sorted_file.h"

struct level {
    struct block *block; /* NULL below the depth that has been reached. */
    size_t at;
};

struct sorted_iter {
    struct iter iter;
    struct sorted_file *file;
    const struct iter_scope *scope;
    int64_t unit_ns;
    struct level levels[BLOCK_DATA + 1];
};

static struct sorted_iter *as_sorted_iter(struct iter *it) {
    return VV_CONTAINER(it, struct sorted_iter, iter);
}

static bool is_cached(const struct sorted_iter *it) {
    return !it->scope->bypasses_cache;
}

static void drop_level(struct sorted_iter *it, int depth) {
    sorted_file_release_block(it->file, it->levels[depth].block, is_cached(it));
    it->levels[depth].block = NULL;
}

static void set_cache_priority(const struct sorted_iter *it, struct block *block) {
    if (it->scope->is_high_priority) block->item.is_high_priority = true;
}

static int load_level(struct sorted_iter *it, int depth, struct extent where,
                      const struct position *at_least, vv_error *err) {
    struct level *level = &it->levels[depth];
    if (sorted_file_hold_block(it->file, where, (enum block_tag)depth, is_cached(it), &level->block,
                               err) < 0)
        return vv_error_code(err);
    set_cache_priority(it, level->block);
    level->at = at_least ? block_seek(level->block, 0, at_least) : 0;
    return 0;
}

/* Returns what the child's filter says of the one row that is wanted. If it lacks the row, so do
 * the children after it. */
static int check_bloom(struct sorted_iter *it, const struct index_entry *child, vv_error *err) {
    if (!it->scope->one_row || child->bloom.size == 0) return MAY_HAVE_IT;
    struct block *block = NULL;
    if (sorted_file_hold_block(it->file, child->bloom, BLOCK_BLOOM, true, &block, err) < 0)
        return vv_error_code(err);
    set_cache_priority(it, block);
    const struct bloom_filter filter = {buf_slice(&block->bytes),
                                        sorted_file_summary(it->file)->filters_columns};
    const enum bloom_result result =
        bloom_check(filter, it->scope->row_hash, it->scope->one_column);
    sorted_file_release_block(it->file, block, true);
    return (int)result;
}

static void set_cell(struct sorted_iter *it, const struct cell *cell) {
    it->iter.cell = *cell;
    if (it->scope->forked && cell->died > it->scope->forked) it->iter.cell.died = CELL_ALIVE;
}

/* Yields a large put without reading its block. The index cell has all of it but the value. */
static int yield_deferred(struct sorted_iter *it, struct cell index_cell, struct large_put large) {
    set_cell(it, &index_cell);
    it->iter.cell.kind = CELL_VALUE;
    it->iter.cell.version = large.version;
    it->iter.cell.value = (vv_slice){NULL, large.value_len};
    return slice_before_end(index_cell.row, it->scope->end_row);
}

/* The depth of the block that the current cell came from. */
static int depth_reached(const struct sorted_iter *it) {
    return it->levels[BLOCK_DATA].block ? BLOCK_DATA : BLOCK_INDEX;
}

/* Finds the first cell in scope, from the current position in the block at `depth`. It descends
 * into the children that may have one, and climbs when a block runs out. */
static int settle(struct sorted_iter *it, int depth, const struct position *at_least,
                  vv_error *err) {
    for (bool was_below = false;;) {
        struct level *level = &it->levels[depth];
        if (level->at == level->block->cells.len) {
            if (depth == BLOCK_TOP_INDEX) return 0;
            drop_level(it, depth--);
            was_below = true;
            continue;
        }
        const struct cell cell = block_cell(level->block, level->at, it->unit_ns);
        struct index_entry child = {.latest_birth = cell.born, .earliest_death = cell.died};
        if (depth < BLOCK_DATA && index_entry_get(&cell, &child, err) < 0)
            return vv_error_code(err);
        const struct life_bounds lives = {cell.born, child.latest_birth, child.earliest_death,
                                          cell.died};
        const bool in_time = !was_below && scope_has_time(it->scope, lives);
        if (in_time && depth < BLOCK_DATA) {
            if (depth == BLOCK_INDEX && child.large.value_len > 0 && it->scope->defers_values)
                return yield_deferred(it, cell, child.large);
            const int result = check_bloom(it, &child, err);
            if (result < 0 || result == LACKS_ROW) return VV_MIN(result, 0);
            if (result == MAY_HAVE_IT) {
                if (load_level(it, ++depth, child.block, at_least, err) < 0)
                    return vv_error_code(err);
                continue;
            }
        }
        if (!slice_before_end(cell.row, it->scope->end_row)) return 0;
        if (in_time && depth == BLOCK_DATA) {
            set_cell(it, &cell);
            return 1;
        }
        level->at++;
        was_below = false;
    }
}

static int sorted_seek(struct iter *iter, const struct position *at_least, vv_error *err) {
    struct sorted_iter *it = as_sorted_iter(iter);
    int depth = BLOCK_TOP_INDEX;
    if (!it->levels[depth].block) {
        if (load_level(it, depth, sorted_file_summary(it->file)->top_index, at_least, err) < 0)
            return vv_error_code(err);
        return settle(it, depth, at_least, err);
    }
    /* The target is often near, so climb only as far as it takes. */
    for (depth = depth_reached(it);; drop_level(it, depth--)) {
        struct level *level = &it->levels[depth];
        level->at = block_seek(level->block, level->at, at_least);
        if (level->at < level->block->cells.len || depth == BLOCK_TOP_INDEX)
            return settle(it, depth, at_least, err);
    }
}

static int sorted_next(struct iter *iter, vv_error *err) {
    struct sorted_iter *it = as_sorted_iter(iter);
    const int depth = depth_reached(it);
    it->levels[depth].at++;
    return settle(it, depth, NULL, err);
}

static int sorted_fetch(struct iter *iter, vv_error *err) {
    struct sorted_iter *it = as_sorted_iter(iter);
    const struct level *const index = &it->levels[BLOCK_INDEX];
    const struct cell index_cell = block_cell(index->block, index->at, it->unit_ns);
    struct index_entry child;
    if (index_entry_get(&index_cell, &child, err) < 0 ||
        load_level(it, BLOCK_DATA, child.block, NULL, err) < 0)
        return vv_error_code(err);
    const struct block *const data = it->levels[BLOCK_DATA].block;
    const struct cell cell = block_cell(data, 0, it->unit_ns);
    if (data->cells.len != 1 || cell.value.len != child.large.value_len ||
        cell_compare(&cell, &iter->cell) != 0)
        return vv_fail(err, -EBADMSG, "an index does not match its block");
    iter->cell.value = cell.value;
    return 0;
}

static void sorted_close(struct iter *iter) {
    struct sorted_iter *it = as_sorted_iter(iter);
    for (int depth = BLOCK_TOP_INDEX; depth <= BLOCK_DATA; depth++) drop_level(it, depth);
    free(it);
}

struct iter *sorted_iter(struct sorted_file *f, const struct iter_scope *scope) {
    static const struct iter_ops ops = {sorted_seek, sorted_next, sorted_close, sorted_fetch};
    struct sorted_iter *it = malloc(sizeof *it);
    if (!it) return NULL;
    const int64_t unit_ns = version_unit_ns(sorted_file_summary(f)->origin.version_unit);
    *it = (struct sorted_iter){.iter.ops = &ops, .file = f, .scope = scope, .unit_ns = unit_ns};
    return &it->iter;
}
