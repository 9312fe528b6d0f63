/* A sorted file, which is LevelDB's SSTable: an immutable file of cells in order. Handles are
 * reference-counted, and any thread may use them. Nothing is read until it is needed, so damage to
 * one file harms only the reads that touch it. */
#pragma once

#include "region/cell/iter.h"
#include "region/sstable/block.h"

/* What all sorted files of a store are read and written with. It must outlive them. */
struct file_options {
    struct env *env;
    struct cache *cache;
    int32_t compress_level;
    _Atomic uint32_t
        *obsolete_files; /* Counts the obsolete files that someone still holds. May be NULL. */
};

/* Whose cells a file holds. */
struct sorted_origin {
    uint32_t table;
    uint32_t family;
    enum varve_unit version_unit;
    bool is_history;
    int64_t through; /* It has no commit after this time. */
};

/* The file's footer. Every manifest that lists the file repeats it. */
struct sorted_summary {
    uint64_t id;
    struct sorted_origin origin;
    uint64_t bytes;            /* Up to the summary. */
    uint64_t raw_size;         /* The sum of cell_raw_size. */
    uint64_t referenced_bytes; /* The sum of the sizes of the blobs that it refers to. */
    uint64_t cells;
    uint64_t tombstones;
    bool filters_columns; /* Its Bloom filters have what bloom_hash_within gives, beside rows. */
    int64_t earliest_birth;
    int64_t latest_death;
    struct extent top_index;
    /* The last block of references to blobs. Its size is 0 if there is none. */
    struct extent references;
    vv_slice first_row;
    vv_slice last_row;
};

void sorted_summary_put(struct buf *out, const struct sorted_summary *summary);
struct sorted_summary sorted_summary_get(struct cursor *c); /* Borrows from the cursor. */

struct sorted_file;

/* Copies the summary. NULL if there is no memory. */
struct sorted_file *sorted_file_new(const struct file_options *file_options,
                                    const struct sorted_summary *summary);
struct sorted_file *sorted_file_hold(struct sorted_file *f);
void sorted_file_release(struct sorted_file *f); /* Accepts NULL. */

/* Makes the last release remove the file. No stored manifest may list it any more. */
void sorted_file_mark_obsolete(struct sorted_file *f);

const struct sorted_summary *sorted_file_summary(const struct sorted_file *f);

/* Whether its first and last rows allow for any in the range. An empty end is open. */
bool sorted_file_overlaps(const struct sorted_file *f, vv_slice from_row, vv_slice end_row);

/* Whether it is known to lack the row, without any read. Only a small file can tell, once a read of
 * one row has used it. */
bool sorted_file_lacks_row(const struct sorted_file *f, uint64_t row_hash);

/* Whether it has rows outside the range. */
bool sorted_file_exceeds(const struct sorted_file *f, vv_slice from_row, vv_slice end_row);

/* After a split, several regions share a file. This adds to the bytes of it that regions use, and
 * returns their sum. The file is obsolete once that is 0. */
uint64_t sorted_file_count_use(struct sorted_file *f, int64_t bytes);

/* Holds a block until sorted_file_release_block, which must get the same `cached`. */
int sorted_file_hold_block(struct sorted_file *f, struct extent where, enum block_tag tag,
                           bool cached, struct block **out, vv_error *err);
void sorted_file_release_block(struct sorted_file *f, struct block *b,
                               bool cached); /* Accepts NULL. */

/* Finds the file's last row before `end_row`, which may be open, and puts it in *row unless that
 * sorts later already. */
int sorted_file_find_last_row(struct sorted_file *f, vv_slice end_row, struct buf *row,
                              vv_error *err);

/* A visitor's non-zero result ends the visit and is returned. */

/* Visits each data block's last row and stored size, in order, reading only the index. */
typedef int block_visitor(void *context, vv_slice last_row, uint32_t bytes, vv_error *err);
int sorted_file_visit_blocks(struct sorted_file *f, block_visitor *visit, void *context,
                             vv_error *err);

/* Visits every blob that the file refers to, at least once, without reading its cells. */
typedef int reference_visitor(void *context, const struct varve_blob *blob, vv_error *err);
int sorted_file_visit_references(struct sorted_file *f, reference_visitor *visit, void *context,
                                 vv_error *err);

/* Borrows the file. Reads no block whose index rules it out by row or by time. NULL if there is no
 * memory. */
struct iter *sorted_iter(struct sorted_file *f, const struct iter_scope *scope);
