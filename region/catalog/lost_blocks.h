/* What the index of a damaged sorted file said of the blocks that are lost. With it, a read of the
 * past fails after a repair only where it would have met such a block before. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"
#include "region/cell/iter.h"
#include "region/sstable/bloom.h"

struct reader_plan;

struct lost_block {
    struct cell after;    /* Every lost cell sorts after this one, which has no value, */
    struct position last; /* and none is beyond this. */
    struct life_bounds lives;
    struct bloom_filter filter; /* Passes its rows, and those of its neighbours. */
    /* Unless 0, the block held only one put, with a value of this length. The index has the rest of
     * such a cell: it is `after`, but for its birth. */
    uint32_t large_len;
};

/* Whether a repair keeps the block's one cell in such a table, without its value. Reads then need
 * no guard: they fail only if they ask for that value, in the present too. The filesystem's tables
 * are left out, since their own repair must be able to read every cell. */
bool lost_block_keeps_cell(const struct lost_block *block, const struct varve_schema *table);

/* Sorts before every cell at a position. */
struct cell cell_before(const struct position *at);

/* Adds a block to an encoded list. With `shares_filter`, it has the same Bloom filter as the block
 * before it. */
void lost_blocks_put(struct buf *list, const struct lost_block *block, bool shares_filter);

/* Start *block zeroed, and leave it alone between calls. It borrows from the list. Returns false at
 * the end, or if the cursor goes bad. */
bool lost_blocks_next(struct cursor *list, struct lost_block *block);

bool lost_block_may_have_row(const struct lost_block *block, vv_slice row);

/* Whether the block starts among this row's columns, and so cannot have held one of the row's range
 * tombstones. */
bool lost_block_starts_within(const struct lost_block *block, vv_slice row);

typedef VEC(struct lost_block) lost_block_list;

/* Adds those of an encoded list that could bear on the read. False if there is no memory. */
bool lost_blocks_select(vv_slice list, const struct reader_plan *plan, lost_block_list *out);

/* Takes both over, and gives a source that fails with -EBADMSG when it would step across one of the
 * blocks. NULL if the source is, or there is no memory. */
struct iter *lost_blocks_guard(lost_block_list blocks, struct iter *source);

int fail_lost_cells(vv_error *err);
