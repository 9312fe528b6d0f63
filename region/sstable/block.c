#include "region/sstable/block.h"

#include "base/env/clock.h"
#include "region/sstable/diff_block.h"

enum {
    SLOTS_PER_LINE = 64 / sizeof(struct cell_slot),
    PREFETCHED_SLOTS = 128,
};

/* Differences wrap, so they are taken unsigned. A life of 0 stands for a cell that is alive. */
static uint64_t life_until(int64_t born, int64_t died) {
    return died == CELL_ALIVE ? 0 : (uint64_t)died - (uint64_t)born;
}

static int64_t death_after(int64_t born, uint64_t life) {
    return life == 0 ? CELL_ALIVE : (int64_t)((uint64_t)born + life);
}

static uint64_t version_base(const struct cell *cell, int64_t unit_ns) {
    if (!cell_is_put(cell)) return 0;
    return (uint64_t)(unit_ns == 1 ? cell->born : cell->born / unit_ns);
}

void block_put_cell(struct buf *out, const struct cell *cell, int64_t unit_ns) {
    VV_ASSERT(cell->born < cell->died);
    buf_put_u8(out, (uint8_t)cell->kind);
    buf_put_sized(out, cell->row);
    buf_put_sized(out, cell->qualifier);
    buf_put_u64(out, (uint64_t)cell->born);
    buf_put_varint(out, life_until(cell->born, cell->died));
    buf_put_signed(out, (int64_t)((uint64_t)cell->version - version_base(cell, unit_ns)));
    buf_put_sized(out, cell->value);
}

static inline void get_key(struct cursor *c, struct cell *cell) {
    const uint8_t kind = cursor_u8(c);
    if (kind > CELL_BLOB) c->bad = true;
    cell->kind = (enum cell_kind)kind;
    cell->row = cursor_sized(c);
    cell->qualifier = cursor_sized(c);
}

static inline struct cell get_cell(struct cursor *c, int64_t unit_ns) {
    struct cell cell;
    get_key(c, &cell);
    cell.born = (int64_t)cursor_u64(c);
    cell.died = death_after(cell.born, cursor_varint(c));
    cell.version = (int64_t)((uint64_t)cursor_signed(c) + version_base(&cell, unit_ns));
    cell.value = cursor_sized(c);
    return cell;
}

struct cell block_get_cell(struct cursor *c, int64_t unit_ns) {
    return get_cell(c, unit_ns);
}

static struct cursor cursor_at(const struct block *b, size_t i) {
    return cursor_over(slice_from(buf_slice(&b->bytes), b->cells.at[i].offset));
}

static inline vv_slice row_at(const struct block *b, size_t i) {
    struct cursor c = cursor_at(b, i);
    (void)cursor_u8(&c);
    return cursor_sized(&c);
}

static inline uint32_t hint_of(vv_slice row, size_t shared_len) {
    const vv_slice rest = slice_from(row, shared_len);
    if (rest.len >= sizeof(uint32_t)) return load_u32(rest.ptr);
    uint32_t hint = 0;
    for (size_t i = 0; i < sizeof hint; i++) hint = hint << 8 | (i < rest.len ? rest.ptr[i] : 0U);
    return hint;
}

static void add_hints(struct block *b) {
    b->shared_len = (uint32_t)slice_shared_len(row_at(b, 0), row_at(b, b->cells.len - 1));
    for (size_t i = 0; i < b->cells.len; i++)
        b->cells.at[i].hint = hint_of(row_at(b, i), b->shared_len);
}

static int find_cells(struct block *b, vv_error *err) {
    struct cursor c = cursor_over(buf_slice(&b->bytes));
    while (cursor_more(&c)) {
        const struct cell_slot slot = {(uint32_t)(b->bytes.len - c.rest.len), 0};
        if (!VEC_PUSH(&b->cells, slot)) return vv_fail_memory(err);
        const struct cell cell = get_cell(&c, 1);
        if (clock_checked(&c, cell.born) >= cell.died) c.bad = true;
    }
    if (!cursor_done(&c) || b->cells.len == 0) return vv_fail(err, -EBADMSG, "malformed block");
    add_hints(b);
    return 0;
}

void block_free(struct block *b) {
    if (!b) return;
    buf_free(&b->bytes);
    VEC_FREE(&b->cells);
    free(b);
}

static void destroy_block(struct cache_item *item) {
    block_free(VV_CONTAINER(item, struct block, item));
}

static int unpack(const struct frame *frame, struct buf *out, vv_error *err) {
    if (frame->tag == BLOCK_DATA && diff_block_is(&frame->payload))
        return diff_block_decode(frame->payload.bytes, out, err);
    uint8_t *const space = buf_extend(out, frame->payload.raw_size);
    return space ? codec_unpack(&frame->payload, space, err) : vv_fail_memory(err);
}

int block_decode(const struct frame *frame, struct block **out, vv_error *err) {
    struct block *b = calloc(1, sizeof *b);
    if (!b) return vv_fail_memory(err);
    if (unpack(frame, &b->bytes, err) < 0 || (frame->tag <= BLOCK_DATA && find_cells(b, err) < 0)) {
        block_free(b);
        return vv_error_code(err);
    }
    b->item.bytes = sizeof *b + b->bytes.capacity + b->cells.capacity * sizeof(struct cell_slot);
    b->item.destroy = destroy_block;
    *out = b;
    return 0;
}

int block_read(struct object *o, struct extent where, enum block_tag tag, struct block **out,
               vv_error *err) {
    struct buf scratch = {0};
    struct frame frame;
    int status = object_read_frame(o, where, tag, &scratch, &frame, err);
    if (status == 0) status = block_decode(&frame, out, err);
    buf_free(&scratch);
    return status;
}

struct cell block_cell(const struct block *b, size_t i, int64_t unit_ns) {
    struct cursor c = cursor_at(b, i);
    return get_cell(&c, unit_ns);
}

static int compare_at(const struct block *b, size_t i, const struct position *other) {
    struct cursor c = cursor_at(b, i);
    struct cell cell;
    get_key(&c, &cell);
    const struct position at = position_of_cell(&cell);
    return position_compare(&at, other);
}

size_t block_seek(const struct block *b, size_t from, const struct position *at_least) {
    size_t end = b->cells.len;
    const vv_slice row = at_least->row;
    for (size_t i = from; i < end && i < from + PREFETCHED_SLOTS; i += SLOTS_PER_LINE)
        __builtin_prefetch(&b->cells.at[i]);
    const int order =
        slice_compare(slice_head(row, b->shared_len), slice_head(row_at(b, 0), b->shared_len));
    if (order != 0) return order < 0 ? from : end;
    const uint32_t hint = hint_of(row, b->shared_len);
    while (from < end) {
        const size_t middle = from + (end - from) / 2;
        const uint32_t slot_hint = b->cells.at[middle].hint;
        if (slot_hint != hint ? slot_hint < hint : compare_at(b, middle, at_least) < 0)
            from = middle + 1;
        else
            end = middle;
    }
    return from;
}

void extent_put(struct buf *out, struct extent extent) {
    buf_put_varint(out, extent.offset);
    buf_put_varint(out, extent.size);
}

struct extent extent_get(struct cursor *c) {
    const uint64_t offset = cursor_varint(c);
    return (struct extent){offset, cursor_bounded(c, FRAME_MAX_PAYLOAD + FRAME_MAX_OVERHEAD)};
}

void index_entry_put(struct buf *out, const struct index_entry *child) {
    extent_put(out, child->block);
    extent_put(out, child->bloom);
    buf_put_u64(out, (uint64_t)child->latest_birth);
    buf_put_u64(out, (uint64_t)child->earliest_death);
    if (child->large.value_len == 0) return;
    buf_put_varint(out, child->large.value_len);
    buf_put_signed(out, child->large.version);
}

int index_entry_get(const struct cell *index_cell, struct index_entry *out, vv_error *err) {
    struct cursor c = cursor_over(index_cell->value);
    out->block = extent_get(&c);
    out->bloom = extent_get(&c);
    out->latest_birth = (int64_t)cursor_u64(&c);
    out->earliest_death = (int64_t)cursor_u64(&c);
    out->large = (struct large_put){0};
    if (cursor_more(&c)) {
        out->large.value_len = cursor_bounded(&c, VARVE_MAX_VALUE);
        out->large.version = cursor_signed(&c);
    }
    return cursor_done(&c) ? 0 : vv_fail(err, -EBADMSG, "malformed index");
}
