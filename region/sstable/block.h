/* A frame of a sorted file, in memory. Data blocks and both levels of index are runs of cells. */
#pragma once

#include "base/cache.h"
#include "base/cursor.h"
#include "base/env/object.h"
#include "base/vec.h"
#include "region/cell/cell.h"

enum block_tag { /* Stored. The first three are also the depths of a sorted file's tree. */
    BLOCK_TOP_INDEX = 0,
    BLOCK_INDEX = 1,
    BLOCK_DATA = 2,
    BLOCK_BLOOM = 3,
    BLOCK_REFERENCES = 4,
    BLOCK_SUMMARY = 5,
};

struct cell_slot {
    uint32_t offset;
    /* The first bytes of its row after the block's common prefix. A seek compares these before it
     * decodes a cell. */
    uint32_t hint;
};

struct block {
    struct cache_item item; /* Its destroy function frees the block. */
    struct buf bytes;
    uint32_t shared_len;
    VEC(struct cell_slot) cells; /* Empty unless the tag is one of the tree's. */
};

/* `unit_ns` is the family's version unit. A version is stored relative to the commit time in that
 * unit, so an automatic one takes one byte. */
void block_put_cell(struct buf *out, const struct cell *cell, int64_t unit_ns);
struct cell block_get_cell(struct cursor *c, int64_t unit_ns); /* Borrows from the cursor. */

int block_decode(const struct frame *frame, struct block **out, vv_error *err);
int block_read(struct object *o, struct extent where, enum block_tag tag, struct block **out,
               vv_error *err);
void block_free(struct block *b); /* Of one that is in no cache. Accepts NULL. */

struct cell block_cell(const struct block *b, size_t i, int64_t unit_ns);

/* The first cell from `from` on that is at or after a position, or the number of cells. */
size_t block_seek(const struct block *b, size_t from, const struct position *at_least);

/* What the index says of a large value, which has a data block to itself. A read can then judge the
 * cell, and pass over it, without that block. */
struct large_put {
    uint32_t value_len; /* 0 for any other block. */
    int64_t version;
};

/* The value of an index cell, which describes a child block. The cell itself has the position of
 * the child's last cell, the earliest birth in the child, and the latest death. */
struct index_entry {
    struct extent block;
    struct extent bloom; /* Of the rows below an index block. Its size is 0 if there is none. */
    int64_t latest_birth;
    int64_t earliest_death;
    struct large_put large;
};

void extent_put(struct buf *out, struct extent extent);
struct extent extent_get(struct cursor *c);
void index_entry_put(struct buf *out, const struct index_entry *child);
int index_entry_get(const struct cell *index_cell, struct index_entry *out, vv_error *err);
