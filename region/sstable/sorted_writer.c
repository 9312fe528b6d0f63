#include "region/sstable/sorted_writer.h"

#include "region/sstable/bloom.h"
#include "region/sstable/dense.h"
#include "region/sstable/diff_block.h"

enum {
    /* An index block and its Bloom filter are read whole, so each covers only this many times the
     * family's block size. */
    BLOCKS_PER_INDEX = 128,
    REFERENCE_BLOCK_BYTES = 256 << 10,
    LARGE_VALUE_BLOCKS =
        4, /* A value of over this many times the block size gets a block to itself. */
};

/* A block that is being filled, and what its index cell will say. */
struct block_builder {
    struct buf bytes;
    uint32_t cells;
    int64_t earliest_birth;
    int64_t latest_death;
    struct index_entry child;
};

struct sorted_writer {
    const struct file_options *file_options;
    const struct varve_family *family;
    int64_t unit_ns;
    int32_t compress_level;
    bool is_dense;
    bool diff_encodes;
    struct buf pending; /* If it is dense: cells whose blocks' size is yet to be chosen, */
    size_t last_column; /* and the offset of the first among them that has the last one's key. */
    uint32_t factor;    /* The size of the next data blocks, over the family's, */
    uint32_t indexed_factor; /* and its sum over those in the index block that is being filled. */
    struct object *object;   /* From the first cell until the file is finished. */
    struct sorted_summary summary;
    struct block_builder builders[BLOCK_DATA + 1];
    struct buf first_row;
    struct buf last_row; /* These three are the last cell's. */
    struct buf last_qualifier;
    enum cell_kind last_kind;
    VEC(uint64_t) hashes; /* For the Bloom filter of the index block that is being filled. */
    struct buf references;
    struct buf packed;
    struct buf scratch;
};

int sorted_writer_new(const struct file_options *file_options, const struct varve_family *family,
                      const struct sorted_origin *origin, struct sorted_writer **out,
                      vv_error *err) {
    struct sorted_writer *w = calloc(1, sizeof *w);
    if (!w) return vv_fail_memory(err);
    w->file_options = file_options;
    w->family = family;
    w->unit_ns = version_unit_ns(origin->version_unit);
    w->compress_level = family->uncompressed ? VARVE_NO_COMPRESSION : file_options->compress_level;
    w->factor = 1;
    w->summary.origin = *origin;
    w->summary.filters_columns = family->bloom == VARVE_BLOOM_COLUMN;
    *out = w;
    return 0;
}

void sorted_writer_set_dense(struct sorted_writer *w, bool may_diff_encode) {
    w->is_dense = dense_suits(w->family, w->file_options);
    w->diff_encodes = w->is_dense && may_diff_encode;
    if (w->is_dense) w->compress_level = dense_compress_level(w->file_options);
}

void sorted_writer_free(struct sorted_writer *w) {
    if (!w) return;
    object_close(w->object);
    if (w->object) object_remove(w->file_options->env, OBJECT_SORTED, w->summary.id);
    for (size_t i = 0; i < VV_COUNT(w->builders); i++) buf_free(&w->builders[i].bytes);
    buf_free(&w->pending);
    buf_free(&w->first_row);
    buf_free(&w->last_row);
    buf_free(&w->last_qualifier);
    VEC_FREE(&w->hashes);
    buf_free(&w->references);
    buf_free(&w->packed);
    buf_free(&w->scratch);
    free(w);
}

/* The result borrows from the writer, or from `bytes`. */
static int pack_block(struct sorted_writer *w, enum block_tag tag, vv_slice bytes,
                      struct packed *out, vv_error *err) {
    const int32_t level = tag == BLOCK_BLOOM ? VARVE_NO_COMPRESSION : w->compress_level;
    if (tag != BLOCK_DATA || !w->diff_encodes || w->builders[BLOCK_DATA].cells == 1)
        return codec_pack(bytes, level, &w->packed, out, err);
    const int status = diff_block_encode(bytes, level, &w->packed, err);
    *out = packed_as_is(buf_slice(&w->packed));
    return status;
}

/* Empties `bytes`. */
static int write_block(struct sorted_writer *w, enum block_tag tag, struct buf *bytes,
                       struct extent *where, vv_error *err) {
    struct frame frame = {.tag = tag};
    if (buf_check(bytes, err) < 0 ||
        pack_block(w, tag, buf_slice(bytes), &frame.payload, err) < 0 ||
        object_append(w->object, &frame, where, err) < 0)
        return vv_error_code(err);
    buf_clear(bytes);
    return 0;
}

static void builder_add(struct sorted_writer *w, struct block_builder *b, const struct cell *cell,
                        int64_t latest_birth, int64_t earliest_death) {
    if (b->cells++ == 0) {
        b->earliest_birth = b->child.earliest_death = INT64_MAX;
        b->latest_death = b->child.latest_birth = INT64_MIN;
        b->child.large = (struct large_put){0};
    }
    b->earliest_birth = VV_MIN(b->earliest_birth, cell->born);
    b->latest_death = VV_MAX(b->latest_death, cell->died);
    b->child.latest_birth = VV_MAX(b->child.latest_birth, latest_birth);
    b->child.earliest_death = VV_MIN(b->child.earliest_death, earliest_death);
    block_put_cell(&b->bytes, cell, w->unit_ns);
}

static int write_bloom(struct sorted_writer *w, struct extent *where, vv_error *err) {
    bloom_build(w->hashes.at, w->hashes.len, &w->scratch);
    w->hashes.len = 0;
    return write_block(w, BLOCK_BLOOM, &w->scratch, where, err);
}

/* Writes the data or index block, if it has cells, and enters it in the index above. */
static int end_block(struct sorted_writer *w, enum block_tag depth, vv_error *err) {
    struct block_builder *b = &w->builders[depth];
    if (b->cells == 0) return 0;
    if (write_block(w, depth, &b->bytes, &b->child.block, err) < 0) return vv_error_code(err);
    if (depth == BLOCK_INDEX && w->hashes.len > 0 && write_bloom(w, &b->child.bloom, err) < 0)
        return vv_error_code(err);
    b->cells = 0;

    buf_clear(&w->scratch);
    index_entry_put(&w->scratch, &b->child);
    const struct cell index_cell = {
        .row = buf_slice(&w->last_row),
        .qualifier = buf_slice(&w->last_qualifier),
        .value = buf_slice(&w->scratch),
        .born = b->earliest_birth,
        .died = b->latest_death,
        .kind = w->last_kind == CELL_DELETE_RANGE ? CELL_DELETE_RANGE : CELL_DELETE_COLUMN,
    };
    builder_add(w, &w->builders[depth - 1], &index_cell, b->child.latest_birth,
                b->child.earliest_death);
    return buf_check(&w->scratch, err);
}

static int end_references(struct sorted_writer *w, vv_error *err) {
    if (w->references.len == 0) return buf_check(&w->references, err);
    return write_block(w, BLOCK_REFERENCES, &w->references, &w->summary.references, err);
}

static int add_reference(struct sorted_writer *w, vv_slice blob_name, vv_error *err) {
    if (w->references.len == 0) extent_put(&w->references, w->summary.references);
    buf_put_sized(&w->references, blob_name);
    return w->references.len < REFERENCE_BLOCK_BYTES ? 0 : end_references(w, err);
}

static int start_file(struct sorted_writer *w, vv_slice first_row, vv_error *err) {
    buf_set(&w->first_row, first_row);
    if (buf_check(&w->first_row, err) < 0) return vv_error_code(err);
    w->summary.id = object_new_id(w->file_options->env);
    return object_create(w->file_options->env, OBJECT_SORTED, w->summary.id, &w->object, err);
}

static int filter_key(struct sorted_writer *w, const struct cell *cell, bool is_new_row,
                      vv_error *err) {
    /* A row that spans index blocks goes into the filter of each. */
    is_new_row |= w->hashes.len == 0;
    if (!is_new_row && !w->summary.filters_columns) return 0;
    const uint64_t row_hash = bloom_hash(cell->row);
    if (is_new_row && !VEC_PUSH(&w->hashes, row_hash)) return vv_fail_memory(err);
    if (!w->summary.filters_columns) return 0;
    const uint64_t hash = bloom_hash_within(row_hash, cell_column(cell));
    const bool is_noted = w->hashes.at[w->hashes.len - 1] == hash || VEC_PUSH(&w->hashes, hash);
    return is_noted ? 0 : vv_fail_memory(err);
}

static int note_key(struct sorted_writer *w, const struct cell *cell, vv_error *err) {
    const int order = slice_compare(buf_slice(&w->last_row), cell->row);
    if (order > 0) return vv_fail(err, -EBADMSG, "a sorted file's rows are out of order");
    if (order != 0) buf_set(&w->last_row, cell->row);
    buf_set(&w->last_qualifier, cell->qualifier);
    w->last_kind = cell->kind;
    if (w->last_row.failed || w->last_qualifier.failed) return vv_fail_memory(err);
    return w->family->bloom == VARVE_BLOOM_NONE ? 0 : filter_key(w, cell, order != 0, err);
}

static int end_data(struct sorted_writer *w, vv_error *err) {
    if (w->builders[BLOCK_DATA].cells > 0) w->indexed_factor += w->factor;
    if (end_block(w, BLOCK_DATA, err) < 0) return vv_error_code(err);
    if (w->indexed_factor < BLOCKS_PER_INDEX) return 0;
    w->indexed_factor = 0;
    return end_block(w, BLOCK_INDEX, err);
}

static bool is_large_put(const struct sorted_writer *w, const struct cell *cell) {
    return cell->kind == CELL_VALUE &&
           cell->value.len > (size_t)w->family->block_bytes * LARGE_VALUE_BLOCKS;
}

static int add_to_block(struct sorted_writer *w, const struct cell *cell, vv_error *err) {
    if (!w->object && start_file(w, cell->row, err) < 0) return vv_error_code(err);
    const bool is_large = is_large_put(w, cell);
    if (is_large && end_data(w, err) < 0) return vv_error_code(err);
    if (note_key(w, cell, err) < 0) return vv_error_code(err);
    if (cell->kind == CELL_BLOB && add_reference(w, cell->value, err) < 0)
        return vv_error_code(err);
    w->summary.cells++;
    w->summary.referenced_bytes += cell_blob_size(cell);
    w->summary.raw_size += cell_raw_size(cell->row, cell->qualifier,
                                         cell->kind == CELL_BLOB ? SLICE_EMPTY : cell->value);
    w->summary.tombstones += !cell_is_put(cell);

    struct block_builder *data = &w->builders[BLOCK_DATA];
    builder_add(w, data, cell, cell->born, cell->died);
    if (is_large) data->child.large = (struct large_put){(uint32_t)cell->value.len, cell->version};
    const bool is_full = is_large || data->bytes.len >= (size_t)w->family->block_bytes * w->factor;
    return is_full ? end_data(w, err) : 0;
}

/* Writes the pending cells up to `len`, which is where they end or their last column starts. */
static int add_pending(struct sorted_writer *w, size_t len, vv_error *err) {
    if (len == 0) return 0;
    const vv_slice cells = slice_of(w->pending.ptr, len);
    const int factor = dense_choose_factor(w->family, cells, &w->packed, err);
    if (factor < 0) return factor;
    w->factor = (uint32_t)factor;
    for (struct cursor c = cursor_over(cells); cursor_more(&c);) {
        const struct cell cell = block_get_cell(&c, w->unit_ns);
        if (add_to_block(w, &cell, err) < 0) return vv_error_code(err);
    }
    w->pending.len -= len;
    memmove(w->pending.ptr, w->pending.ptr + len, w->pending.len);
    w->last_column = 0;
    return end_data(w, err);
}

static int hold_back(struct sorted_writer *w, const struct cell *cell, vv_error *err) {
    struct cursor c = cursor_over(slice_from(buf_slice(&w->pending), w->last_column));
    const struct cell last = block_get_cell(&c, w->unit_ns);
    if (!cell_has_key_of(cell, &last)) w->last_column = w->pending.len;
    block_put_cell(&w->pending, cell, w->unit_ns);
    if (buf_check(&w->pending, err) < 0) return vv_error_code(err);
    const size_t full_bytes = (size_t)w->family->block_bytes * DENSE_LARGE_FACTOR;
    if (w->pending.len < full_bytes) return 0;
    /* A column that is cut in two has its bytes in both blocks. */
    return add_pending(w, w->last_column >= full_bytes / 2 ? w->last_column : w->pending.len, err);
}

int sorted_writer_add(struct sorted_writer *w, const struct cell *cell, vv_error *err) {
    if (w->is_dense && !is_large_put(w, cell)) return hold_back(w, cell, err);
    return add_pending(w, w->pending.len, err) < 0 ? vv_error_code(err)
                                                   : add_to_block(w, cell, err);
}

static int write_summary(struct sorted_writer *w, vv_error *err) {
    w->summary.bytes = object_size(w->object);
    w->summary.earliest_birth = w->builders[BLOCK_TOP_INDEX].earliest_birth;
    w->summary.latest_death = w->builders[BLOCK_TOP_INDEX].latest_death;
    w->summary.first_row = buf_slice(&w->first_row);
    w->summary.last_row = buf_slice(&w->last_row);
    buf_clear(&w->scratch);
    sorted_summary_put(&w->scratch, &w->summary);
    return write_block(w, BLOCK_SUMMARY, &w->scratch, NULL, err);
}

int sorted_writer_finish(struct sorted_writer *w, struct sorted_file **out, vv_error *err) {
    *out = NULL;
    if (add_pending(w, w->pending.len, err) < 0) return vv_error_code(err);
    if (!w->object) return 0;
    struct buf *top = &w->builders[BLOCK_TOP_INDEX].bytes;
    if (end_block(w, BLOCK_DATA, err) < 0 || end_block(w, BLOCK_INDEX, err) < 0 ||
        write_block(w, BLOCK_TOP_INDEX, top, &w->summary.top_index, err) < 0 ||
        end_references(w, err) < 0 || write_summary(w, err) < 0 || object_sync(w->object, err) < 0)
        return vv_error_code(err);
    *out = sorted_file_new(w->file_options, &w->summary);
    if (!*out) return vv_fail_memory(err);
    object_close(w->object);
    w->object = NULL;
    return 0;
}
