#include "region/repair/verify.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/cancel.h"
#include "region/repair/finding.h"
#include "region/sstable/bloom.h"

/* What the index above a block must say of it. */
struct expectation {
    struct extent block;
    uint64_t last_position; /* A hash. */
    int64_t earliest_birth;
    int64_t latest_death;
    struct large_put large;
};

struct verifier {
    struct object *object;
    const struct sorted_summary *summary;
    const struct verify_hooks *hooks;
    vv_error *flaw; /* Its code is 0 until there is one. */
    uint64_t next_offset;
    bool has_summary;

    VEC(struct expectation) unindexed[BLOCK_DATA + 1]; /* By the depth of the blocks. */
    VEC(uint64_t) unfiltered;                          /* Hashes of keys. */
    /* The hashes of the cells' blobs, less those of the file's list of them. It ends at 0 if they
     * agree. */
    uint64_t references;
    uint64_t cells;

    struct cell last; /* Without its value. Borrows from last_key. */
    struct buf last_key;
    bool is_in_gap;
    uint64_t last_bad_offset; /* Of a sound frame that had cells out of order. */
    VEC(struct gap) gaps;
    struct arena gap_keys;
    bool lacks_memory;
};

static void note_flaw(struct verifier *v, const char *what, uint64_t offset) {
    if (!v->flaw->code) vv_error_set(v->flaw, -EBADMSG, "%s at byte %" PRIu64, what, offset);
}

static void keep_keys(struct verifier *v, vv_slice *row, vv_slice *qualifier) {
    uint8_t *space = arena_alloc(&v->gap_keys, 1 + row->len + qualifier->len);
    v->lacks_memory |= !space;
    if (space) *row = slice_copy_to(&space, *row);
    if (space) *qualifier = slice_copy_to(&space, *qualifier);
}

static void begin_gap(struct verifier *v, uint64_t offset) {
    note_flaw(v, "bad checksum, or the file ends,", offset);
    if (v->is_in_gap) return;
    const struct position start = position_of_row(v->summary->first_row);
    struct gap gap = {offset, UINT64_MAX, .after = v->cells ? v->last : cell_before(&start)};
    keep_keys(v, &gap.after.row, &gap.after.qualifier);
    v->is_in_gap = VEC_PUSH(&v->gaps, gap);
    v->lacks_memory |= !v->is_in_gap;
}

/* `offset` is that of the cell's block. */
static void end_gap(struct verifier *v, const struct cell *next, uint64_t offset) {
    if (!v->is_in_gap) return;
    struct gap *const gap = &v->gaps.at[v->gaps.len - 1];
    gap->to_offset = VV_MAX(offset, v->last_bad_offset + 1);
    gap->next = position_of_cell(next);
    keep_keys(v, &gap->next.row, &gap->next.qualifier);
    v->is_in_gap = false;
}

static uint64_t hash_position(const struct cell *cell) {
    const uint64_t seed = bloom_hash(cell->row) + (cell->kind == CELL_DELETE_RANGE);
    return XXH3_64bits_withSeed(cell->qualifier.ptr, cell->qualifier.len, seed);
}

/* False if there is no memory. */
static bool expect_in_filter(struct verifier *v, uint64_t hash) {
    return (v->unfiltered.len > 0 && v->unfiltered.at[v->unfiltered.len - 1] == hash) ||
           VEC_PUSH(&v->unfiltered, hash);
}

static int take_cell(struct verifier *v, const struct cell *cell, uint64_t offset, vv_error *err) {
    if (cell->row.len == 0 || cell->born >= cell->died ||
        (v->cells > 0 && cell_compare(&v->last, cell) > 0)) {
        note_flaw(v, "cells out of order", offset);
        begin_gap(v, offset);
        v->last_bad_offset = offset;
        return 0;
    }
    end_gap(v, cell, offset);
    const uint64_t row_hash = bloom_hash(cell->row);
    if (!expect_in_filter(v, row_hash) ||
        (v->summary->filters_columns &&
         !expect_in_filter(v, bloom_hash_within(row_hash, cell_column(cell)))))
        return vv_fail_memory(err);
    if (cell->kind == CELL_BLOB) v->references += bloom_hash(cell->value);
    v->cells++;
    buf_set(&v->last_key, cell->row);
    buf_put(&v->last_key, cell->qualifier);
    if (buf_check(&v->last_key, err) < 0) return vv_error_code(err);
    v->last = *cell;
    v->last.row = slice_of(v->last_key.ptr, cell->row.len);
    v->last.qualifier = slice_from(buf_slice(&v->last_key), cell->row.len);
    return v->hooks->on_cell ? v->hooks->on_cell(v->hooks->context, cell, err) : 0;
}

static bool describes(const struct cell *index_cell, const struct expectation *e) {
    vv_error ignored;
    struct index_entry child;
    return index_entry_get(index_cell, &child, &ignored) == 0 &&
           child.block.offset == e->block.offset && child.block.size == e->block.size &&
           (child.large.value_len == 0 || (child.large.value_len == e->large.value_len &&
                                           child.large.version == e->large.version)) &&
           hash_position(index_cell) == e->last_position && index_cell->born == e->earliest_birth &&
           index_cell->died == e->latest_death;
}

static int take_tree_block(struct verifier *v, const struct block *b, enum block_tag depth,
                           struct extent where, vv_error *err) {
    const int64_t unit_ns = version_unit_ns(v->summary->origin.version_unit);
    struct expectation expected = {.block = where, .earliest_birth = INT64_MAX};
    const bool is_index = depth < BLOCK_DATA;
    bool fits = !is_index || b->cells.len == v->unindexed[depth + 1].len;
    for (size_t i = 0; i < b->cells.len; i++) {
        const struct cell cell = block_cell(b, i, unit_ns);
        expected.earliest_birth = VV_MIN(expected.earliest_birth, cell.born);
        expected.latest_death = VV_MAX(expected.latest_death, cell.died);
        if (i + 1 == b->cells.len) expected.last_position = hash_position(&cell);
        if (b->cells.len == 1 && cell.kind == CELL_VALUE)
            expected.large = (struct large_put){(uint32_t)cell.value.len, cell.version};
        if (is_index) fits = fits && describes(&cell, &v->unindexed[depth + 1].at[i]);
        if (!is_index && take_cell(v, &cell, where.offset, err) < 0) return vv_error_code(err);
    }
    if (!fits) note_flaw(v, "an index that does not match its blocks", where.offset);
    if (is_index) v->unindexed[depth + 1].len = 0;
    return VEC_PUSH(&v->unindexed[depth], expected) ? 0 : vv_fail_memory(err);
}

static bool filter_has_rows(struct verifier *v, vv_slice filter) {
    bool has_all = true;
    for (size_t i = 0; i < v->unfiltered.len; i++)
        has_all &= bloom_may_contain(filter, v->unfiltered.at[i]);
    v->unfiltered.len = 0;
    return has_all;
}

static void take_references(struct verifier *v, vv_slice bytes) {
    struct cursor c = cursor_over(bytes);
    (void)extent_get(&c);
    while (cursor_more(&c)) v->references -= bloom_hash(cursor_sized(&c));
}

static bool is_the_summary(const struct verifier *v, vv_slice bytes) {
    struct buf wanted = {0};
    sorted_summary_put(&wanted, v->summary);
    const bool is_equal = wanted.failed || slice_equal(buf_slice(&wanted), bytes);
    buf_free(&wanted);
    return is_equal;
}

static int take_frame(void *context, const struct frame *frame, struct extent where,
                      vv_error *err) {
    struct verifier *v = context;
    if (cancel_check(err) < 0) return vv_error_code(err);
    if (where.offset != v->next_offset) begin_gap(v, v->next_offset);
    struct block *b = NULL;
    const enum block_tag tag = (enum block_tag)frame->tag;
    int status = block_decode(frame, &b, err);
    if (status < 0) return status == -EBADMSG ? 0 : status; /* The next frame finds the gap. */
    v->next_offset = where.offset + where.size;
    const vv_slice bytes = buf_slice(&b->bytes);
    if (tag <= BLOCK_DATA) status = take_tree_block(v, b, tag, where, err);
    if (tag == BLOCK_BLOOM && !filter_has_rows(v, bytes))
        note_flaw(v, "a filter that lacks a row", where.offset);
    if (tag == BLOCK_REFERENCES) take_references(v, bytes);
    if (tag == BLOCK_SUMMARY) v->has_summary = is_the_summary(v, bytes);
    block_free(b);
    return status;
}

static int report_gaps(const struct verifier *v, vv_error *err) {
    struct buf blocks = {0};
    int status = v->lacks_memory ? vv_fail_memory(err) : 0;
    for (size_t i = 0; status == 0 && i < v->gaps.len; i++) {
        struct loss loss;
        status = gap_describe(v->object, v->summary, &v->gaps.at[i], &blocks, &loss, err);
        if (status > 0) status = v->hooks->on_gap(v->hooks->context, &loss, err);
    }
    buf_free(&blocks);
    return status;
}

static int conclude(struct verifier *v, vv_error *err) {
    if (!v->has_summary) begin_gap(v, v->next_offset);
    if (v->references != 0) note_flaw(v, "a wrong list of blobs", v->summary->references.offset);
    if (v->cells >= v->summary->cells) return v->flaw->code ? FILE_FLAWED : FILE_SOUND;
    note_flaw(v, "too few cells", v->next_offset);
    return v->hooks->on_gap && report_gaps(v, err) < 0 ? vv_error_code(err) : FILE_INCOMPLETE;
}

int verify_sorted_file(struct env *env, const struct sorted_summary *summary,
                       const struct verify_hooks *hooks, vv_error *flaw, vv_error *err) {
    struct verifier v = {
        .summary = summary, .hooks = hooks, .flaw = flaw, .next_offset = HEADER_BYTES};
    flaw->code = 0;
    int status = object_open(env, OBJECT_SORTED, summary->id, &v.object, err);
    if (is_damage(status)) {
        *flaw = *err;
        status = object_open_damaged(env, OBJECT_SORTED, summary->id, &v.object, err);
    }
    if (status == 0) status = object_walk(v.object, take_frame, &v, err);
    if (status == 0 || (!v.object && is_damage(status))) status = conclude(&v, err);
    object_close(v.object);
    for (size_t i = 0; i < VV_COUNT(v.unindexed); i++) VEC_FREE(&v.unindexed[i]);
    VEC_FREE(&v.unfiltered);
    buf_free(&v.last_key);
    VEC_FREE(&v.gaps);
    arena_free(&v.gap_keys);
    return status;
}

static int keep_summary(void *context, const struct frame *frame, struct extent where,
                        vv_error *err) {
    (void)where;
    if (frame->tag != BLOCK_SUMMARY) return 0;
    uint8_t *const space = buf_extend(context, frame->payload.raw_size);
    if (!space) return vv_fail_memory(err);
    return codec_unpack(&frame->payload, space, err) < 0 ? vv_error_code(err) : 1;
}

int verify_read_summary(struct env *env, uint64_t id, struct buf *bytes, struct sorted_summary *out,
                        vv_error *err) {
    buf_clear(bytes);
    if (object_walk_damaged(env, OBJECT_SORTED, id, keep_summary, bytes, err) < 0)
        return vv_error_code(err);
    struct cursor c = cursor_over(buf_slice(bytes));
    *out = sorted_summary_get(&c);
    return cursor_done(&c) && out->id == id ? 0 : vv_fail(err, -EBADMSG, "it has no summary");
}
