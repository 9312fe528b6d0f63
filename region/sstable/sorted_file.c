#include "region/sstable/sorted_file.h"

#include <stdatomic.h>

#include "region/sstable/bloom.h"

enum {
    MAX_KEPT_TOP_BYTES = 2 << 10,
    MAX_KEPT_BLOOM_BYTES = 1 << 10,
};

struct sorted_file {
    const struct file_options *file_options;
    struct sorted_summary summary;
    _Atomic uint32_t holders;
    _Atomic bool is_obsolete;
    struct object *_Atomic object; /* NULL until the first read. */
    struct block *_Atomic top;     /* The top index, if it is small: every read starts there. */
    struct block *_Atomic bloom;   /* Its Bloom filter, if it has only one and that is small. */
    _Atomic uint64_t used_bytes;
    uint8_t rows[];
};

void sorted_summary_put(struct buf *out, const struct sorted_summary *summary) {
    buf_put_u64(out, summary->id);
    buf_put_varint(out, summary->origin.table);
    buf_put_varint(out, summary->origin.family);
    buf_put_varint(out, summary->origin.version_unit);
    buf_put_varint(out, summary->origin.is_history);
    buf_put_u64(out, (uint64_t)summary->origin.through);
    buf_put_varint(out, summary->bytes);
    buf_put_varint(out, summary->raw_size);
    buf_put_varint(out, summary->referenced_bytes);
    buf_put_varint(out, summary->cells);
    buf_put_varint(out, summary->tombstones);
    buf_put_varint(out, summary->filters_columns);
    buf_put_u64(out, (uint64_t)summary->earliest_birth);
    buf_put_u64(out, (uint64_t)summary->latest_death);
    extent_put(out, summary->top_index);
    extent_put(out, summary->references);
    buf_put_sized(out, summary->first_row);
    buf_put_sized(out, summary->last_row);
}

struct sorted_summary sorted_summary_get(struct cursor *c) {
    struct sorted_summary summary = {.id = cursor_u64(c)};
    summary.origin.table = cursor_bounded(c, UINT32_MAX);
    summary.origin.family = cursor_bounded(c, VARVE_MAX_FAMILIES - 1);
    summary.origin.version_unit = (enum varve_unit)cursor_bounded(c, VARVE_UNIT_NS);
    summary.origin.is_history = cursor_bounded(c, true);
    summary.origin.through = (int64_t)cursor_u64(c);
    summary.bytes = cursor_varint(c);
    summary.raw_size = cursor_varint(c);
    summary.referenced_bytes = cursor_varint(c);
    summary.cells = cursor_varint(c);
    summary.tombstones = cursor_varint(c);
    summary.filters_columns = cursor_bounded(c, true);
    summary.earliest_birth = (int64_t)cursor_u64(c);
    summary.latest_death = (int64_t)cursor_u64(c);
    summary.top_index = extent_get(c);
    summary.references = extent_get(c);
    summary.first_row = cursor_sized(c);
    summary.last_row = cursor_sized(c);
    return summary;
}

struct sorted_file *sorted_file_new(const struct file_options *file_options,
                                    const struct sorted_summary *summary) {
    struct sorted_file *f = calloc(1, sizeof *f + summary->first_row.len + summary->last_row.len);
    if (!f) return NULL;
    f->file_options = file_options;
    f->summary = *summary;
    uint8_t *space = f->rows;
    f->summary.first_row = slice_copy_to(&space, summary->first_row);
    f->summary.last_row = slice_copy_to(&space, summary->last_row);
    atomic_init(&f->holders, 1);
    return f;
}

struct sorted_file *sorted_file_hold(struct sorted_file *f) {
    f->holders++;
    return f;
}

void sorted_file_release(struct sorted_file *f) {
    if (!f || --f->holders > 0) return;
    object_close(f->object);
    sorted_file_release_block(f, atomic_exchange(&f->top, NULL), false);
    sorted_file_release_block(f, atomic_exchange(&f->bloom, NULL), false);
    if (f->is_obsolete) object_remove(f->file_options->env, OBJECT_SORTED, f->summary.id);
    if (f->is_obsolete && f->file_options->obsolete_files) --*f->file_options->obsolete_files;
    free(f);
}

void sorted_file_mark_obsolete(struct sorted_file *f) {
    if (!atomic_exchange(&f->is_obsolete, true) && f->file_options->obsolete_files)
        ++*f->file_options->obsolete_files;
}

const struct sorted_summary *sorted_file_summary(const struct sorted_file *f) {
    return &f->summary;
}

bool sorted_file_overlaps(const struct sorted_file *f, vv_slice from_row, vv_slice end_row) {
    return slice_compare(from_row, f->summary.last_row) <= 0 &&
           slice_before_end(f->summary.first_row, end_row);
}

bool sorted_file_exceeds(const struct sorted_file *f, vv_slice from_row, vv_slice end_row) {
    return slice_compare(f->summary.first_row, from_row) < 0 ||
           !slice_before_end(f->summary.last_row, end_row);
}

uint64_t sorted_file_count_use(struct sorted_file *f, int64_t bytes) {
    return atomic_fetch_add(&f->used_bytes, (uint64_t)bytes) + (uint64_t)bytes;
}

static int open_once(struct sorted_file *f, struct object **out, vv_error *err) {
    *out = f->object;
    if (*out) return 0;
    struct object *opened = NULL;
    if (object_open(f->file_options->env, OBJECT_SORTED, f->summary.id, &opened, err) < 0)
        return vv_error_code(err);
    if (atomic_compare_exchange_strong(&f->object, out, opened))
        *out = opened;
    else
        object_close(opened);
    return 0;
}

/* Returns whether the file has taken the block over. */
static bool keep_block(struct sorted_file *f, enum block_tag tag, struct block *b) {
    struct block *none = NULL;
    if (tag == BLOCK_TOP_INDEX)
        return b->bytes.len <= MAX_KEPT_TOP_BYTES &&
               atomic_compare_exchange_strong(&f->top, &none, b);
    const struct block *const top = f->top;
    return tag == BLOCK_BLOOM && top && top->cells.len == 1 &&
           b->bytes.len <= MAX_KEPT_BLOOM_BYTES &&
           atomic_compare_exchange_strong(&f->bloom, &none, b);
}

bool sorted_file_lacks_row(const struct sorted_file *f, uint64_t row_hash) {
    const struct block *const bloom = f->bloom;
    return bloom && !bloom_may_contain(buf_slice(&bloom->bytes), row_hash);
}

int sorted_file_hold_block(struct sorted_file *f, struct extent where, enum block_tag tag,
                           bool cached, struct block **out, vv_error *err) {
    const struct cache_key key = {f->summary.id, where.offset};
    if (tag == BLOCK_TOP_INDEX && (*out = f->top) != NULL) return 0;
    if (tag == BLOCK_BLOOM && (*out = f->bloom) != NULL) return 0;
    struct cache_item *item = cached ? cache_find(f->file_options->cache, key) : NULL;
    if (!item) {
        struct object *o = NULL;
        struct block *b = NULL;
        if (open_once(f, &o, err) < 0 || block_read(o, where, tag, &b, err) < 0)
            return vv_error_code(err);
        if (keep_block(f, tag, b)) cached = false;
        item = cached ? cache_add(f->file_options->cache, key, &b->item) : &b->item;
    }
    *out = VV_CONTAINER(item, struct block, item);
    return 0;
}

void sorted_file_release_block(struct sorted_file *f, struct block *b, bool cached) {
    if (!b || b == f->top || b == f->bloom) return;
    if (cached)
        cache_release(f->file_options->cache, &b->item);
    else
        block_free(b);
}

int sorted_file_find_last_row(struct sorted_file *f, vv_slice end_row, struct buf *row,
                              vv_error *err) {
    const struct position end = position_of_row(end_row);
    struct index_entry child = {.block = f->summary.top_index};
    bool goes_deeper = !slice_before_end(f->summary.last_row, end_row);
    if (!goes_deeper) buf_raise(row, f->summary.last_row);
    for (enum block_tag depth = BLOCK_TOP_INDEX; goes_deeper; depth++) {
        struct block *b = NULL;
        if (sorted_file_hold_block(f, child.block, depth, true, &b, err) < 0)
            return vv_error_code(err);
        /* An index cell has the last row of its child. */
        const size_t at = block_seek(b, 0, &end);
        if (at > 0) buf_raise(row, block_cell(b, at - 1, 1).row);
        goes_deeper = depth < BLOCK_DATA && at < b->cells.len;
        const struct cell cell = goes_deeper ? block_cell(b, at, 1) : (struct cell){0};
        const int status = goes_deeper ? index_entry_get(&cell, &child, err) : 0;
        sorted_file_release_block(f, b, true);
        if (status < 0) return status;
        goes_deeper &= child.large.value_len == 0;
    }
    return buf_check(row, err);
}

static int visit_index(struct sorted_file *f, struct extent where, block_visitor *visit,
                       void *context, vv_error *err) {
    struct block *index = NULL;
    int status = sorted_file_hold_block(f, where, BLOCK_INDEX, true, &index, err);
    for (size_t i = 0; status == 0 && i < index->cells.len; i++) {
        const struct cell cell = block_cell(index, i, 1);
        struct index_entry child;
        status = index_entry_get(&cell, &child, err);
        if (status == 0) status = visit(context, cell.row, child.block.size, err);
    }
    sorted_file_release_block(f, index, true);
    return status;
}

int sorted_file_visit_blocks(struct sorted_file *f, block_visitor *visit, void *context,
                             vv_error *err) {
    struct block *top = NULL;
    int status = sorted_file_hold_block(f, f->summary.top_index, BLOCK_TOP_INDEX, true, &top, err);
    for (size_t i = 0; status == 0 && i < top->cells.len; i++) {
        const struct cell cell = block_cell(top, i, 1);
        struct index_entry child;
        status = index_entry_get(&cell, &child, err);
        if (status == 0) status = visit_index(f, child.block, visit, context, err);
    }
    sorted_file_release_block(f, top, true);
    return status;
}

/* Moves *where on to the block before. */
static int visit_reference_block(const struct block *b, struct extent *where,
                                 reference_visitor *visit, void *context, vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&b->bytes));
    const struct extent before = extent_get(&c);
    if (c.bad || before.offset >= where->offset)
        return vv_fail(err, -EBADMSG, "malformed list of references");
    *where = before;
    int status = 0;
    while (status == 0 && cursor_more(&c)) {
        struct varve_blob blob;
        status = blob_name_get(cursor_sized(&c), &blob, err);
        if (status == 0) status = visit(context, &blob, err);
    }
    return status;
}

int sorted_file_visit_references(struct sorted_file *f, reference_visitor *visit, void *context,
                                 vv_error *err) {
    int status = 0;
    for (struct extent where = f->summary.references; status == 0 && where.size > 0;) {
        struct block *b = NULL;
        status = sorted_file_hold_block(f, where, BLOCK_REFERENCES, false, &b, err);
        if (status == 0) status = visit_reference_block(b, &where, visit, context, err);
        sorted_file_release_block(f, b, false);
    }
    return status;
}
