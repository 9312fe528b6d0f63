#include "region/repair/gaps.h"

#include "region/catalog/lost_blocks.h"
#include "region/repair/finding.h"

struct search {
    struct object *object;
    const struct sorted_summary *file;
    const struct gap *gap;
    struct buf *blocks;
    struct life_bounds lives; /* Of all the lost blocks so far. */
};

struct loss loss_in_file(const struct sorted_summary *file, vv_slice first_row, vv_slice last_row) {
    return (struct loss){
        .kind = LOSS_CELLS,
        .table = file->origin.table,
        .family = file->origin.family,
        .first_row = first_row,
        .last_row = last_row,
        .from = file->earliest_birth,
        .newest = file->origin.through,
        .until = file->latest_death,
    };
}

/* Leaves *out NULL if the block is damaged too. */
static int try_to_read(const struct search *s, struct extent where, enum block_tag tag,
                       struct block **out, vv_error *err) {
    const int status = s->object && where.size ? block_read(s->object, where, tag, out, err) : 0;
    return is_damage(status) ? 0 : status;
}

/* `start` is the position of the index cell before, which ends the child before. */
static struct lost_block block_of(const struct search *s, const struct position *start,
                                  const struct cell *index_cell, const struct index_entry *child) {
    struct lost_block block = {
        .after = cell_before(start),
        .last = position_of_cell(index_cell),
        .lives = {.earliest_birth = index_cell->born,
                  .latest_birth = child->latest_birth,
                  .latest_death = index_cell->died},
        .large_len = child->large.value_len,
    };
    if (child->large.value_len > 0)
        block.after =
            (struct cell){index_cell->row, index_cell->qualifier, .version = child->large.version,
                          .born = index_cell->born + 1, .kind = CELL_VALUE};
    if (cell_compare(&block.after, &s->gap->after) < 0) {
        /* `after` was read before the gap, so it sorts after a lost large put only if the file was
         * out of order. */
        block.after = s->gap->after;
        block.large_len = 0;
    }
    if (s->gap->next.row.len > 0 && position_compare(&s->gap->next, &block.last) < 0)
        block.last = s->gap->next;
    return block;
}

static void add_block(struct search *s, const struct lost_block *block, bool shares_filter) {
    lost_blocks_put(s->blocks, block, shares_filter);
    s->lives.earliest_birth = VV_MIN(s->lives.earliest_birth, block->lives.earliest_birth);
    s->lives.latest_birth = VV_MAX(s->lives.latest_birth, block->lives.latest_birth);
    s->lives.latest_death = VV_MAX(s->lives.latest_death, block->lives.latest_death);
}

static int add_data_blocks(struct search *s, const struct block *index, struct position start,
                           struct bloom_filter filter, vv_error *err) {
    bool has_added = false;
    for (size_t i = 0; i < index->cells.len; i++) {
        const struct cell cell = block_cell(index, i, 1);
        struct index_entry child;
        if (index_entry_get(&cell, &child, err) < 0) return vv_error_code(err);
        if (child.block.offset >= s->gap->from_offset && child.block.offset < s->gap->to_offset) {
            struct lost_block block = block_of(s, &start, &cell, &child);
            block.filter = filter;
            add_block(s, &block, has_added);
            has_added = true;
        }
        start = position_of_cell(&cell);
    }
    return 0;
}

/* If the index block is lost too, it stands for all the data blocks below it. */
static int add_below(struct search *s, const struct position *start, const struct cell *top_cell,
                     const struct index_entry *child, vv_error *err) {
    struct block *index = NULL;
    struct block *bloom = NULL;
    int status = try_to_read(s, child->block, BLOCK_INDEX, &index, err);
    if (status == 0) status = try_to_read(s, child->bloom, BLOCK_BLOOM, &bloom, err);
    struct lost_block whole = block_of(s, start, top_cell, child);
    if (bloom)
        whole.filter = (struct bloom_filter){buf_slice(&bloom->bytes), s->file->filters_columns};
    if (status == 0 && index) status = add_data_blocks(s, index, *start, whole.filter, err);
    if (status == 0 && !index) add_block(s, &whole, false);
    block_free(index);
    block_free(bloom);
    return status;
}

/* An index block follows the data blocks that it lists. */
static int add_all(struct search *s, const struct block *top, vv_error *err) {
    struct position start = position_of_row(s->file->first_row);
    int status = 0;
    uint64_t offset = 0;
    for (size_t i = 0; status == 0 && i < top->cells.len && offset < s->gap->to_offset; i++) {
        const struct cell cell = block_cell(top, i, 1);
        struct index_entry child;
        if (index_entry_get(&cell, &child, err) < 0) return vv_error_code(err);
        offset = child.block.offset;
        if (offset > s->gap->from_offset) status = add_below(s, &start, &cell, &child, err);
        start = position_of_cell(&cell);
    }
    return status < 0 ? status : buf_check(s->blocks, err);
}

int gap_describe(struct object *o, const struct sorted_summary *file, const struct gap *gap,
                 struct buf *blocks, struct loss *out, vv_error *err) {
    struct search s = {o, file, gap, blocks, {.earliest_birth = INT64_MAX}};
    *out = loss_in_file(file, gap->after.row, gap->next.row.len ? gap->next.row : file->last_row);
    struct block *top = NULL;
    if (try_to_read(&s, file->top_index, BLOCK_TOP_INDEX, &top, err) < 0) return vv_error_code(err);
    /* Without the top index, no read of these rows and times worked. */
    if (!top) return 1;
    buf_clear(blocks);
    const int status = add_all(&s, top, err);
    block_free(top);
    if (status < 0) return is_damage(status) ? 1 : status;
    out->blocks = buf_slice(blocks);
    out->from = s.lives.earliest_birth;
    out->newest = s.lives.latest_birth;
    out->until = s.lives.latest_death;
    return blocks->len > 0;
}
