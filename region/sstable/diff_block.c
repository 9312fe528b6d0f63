#include "region/sstable/diff_block.h"

#include "region/sstable/block.h"

enum {
    MARKER = 0x80, /* A plain block starts with a cell's kind, which is never this. */
    /* Versions pass through as they are stored, whatever the family's unit. */
    ANY_UNIT = 1,
};

/* Each is compressed by itself, since times and text have little in common. */
enum section {
    HEADS,
    VALUES,
    SECTION_COUNT,
};

/* Differences wrap, so they are taken unsigned. */
static int64_t minus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)b);
}

static int64_t plus(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t version_base(const struct cell *cell) {
    return cell_is_put(cell) ? cell->born : 0;
}

/* ---- Encoding ---- */

/* The count is of the bytes dropped, which varies less than that of the bytes kept. */
static void put_edit(struct buf *heads, struct buf *rest, vv_slice before, vv_slice now,
                     size_t kept) {
    buf_put_varint(heads, kept > 0 ? before.len - kept + 1 : 0);
    buf_put_varint(heads, now.len - kept);
    buf_put(rest, slice_from(now, kept));
}

static void put_cell(struct buf *sections, const struct cell *before, const struct cell *cell) {
    struct buf *const heads = &sections[HEADS];
    const bool is_same_key = cell_has_key_of(cell, before);
    buf_put_u8(heads, (uint8_t)cell->kind);
    put_edit(heads, heads, before->row, cell->row, slice_shared_len(before->row, cell->row));
    put_edit(heads, heads, before->qualifier, cell->qualifier,
             slice_shared_len(before->qualifier, cell->qualifier));
    /* A column's cells come newest first, and most die as the one before is born. */
    buf_put_signed(heads, minus(is_same_key ? cell->died : cell->born, before->born));
    buf_put_varint(heads, (uint64_t)minus(cell->died, cell->born));
    buf_put_signed(heads, minus(cell->version, version_base(cell)));
    /* Taking a short prefix away would only break up the longer matches that zstd finds. */
    const size_t shared = is_same_key ? slice_shared_len(before->value, cell->value) : 0;
    put_edit(heads, &sections[VALUES], before->value, cell->value,
             2 * shared >= cell->value.len ? shared : 0);
}

static int put_section(struct buf *out, const struct buf *section, int32_t compress_level,
                       vv_error *err) {
    struct buf scratch = {0};
    struct packed packed;
    int status = buf_check(section, err);
    if (status == 0)
        status = codec_pack(buf_slice(section), compress_level, &scratch, &packed, err);
    if (status == 0) {
        buf_put_u8(out, (uint8_t)packed.codec);
        buf_put_varint(out, packed.raw_size);
        buf_put_sized(out, packed.bytes);
        status = buf_check(out, err);
    }
    buf_free(&scratch);
    return status;
}

int diff_block_encode(vv_slice plain, int32_t compress_level, struct buf *out, vv_error *err) {
    VV_ASSERT(plain.len <= DIFF_BLOCK_MAX_BYTES);
    struct buf sections[SECTION_COUNT] = {0};
    struct cell before = {0};
    for (struct cursor c = cursor_over(plain); cursor_more(&c);) {
        const struct cell cell = block_get_cell(&c, ANY_UNIT);
        put_cell(sections, &before, &cell);
        before = cell;
    }
    buf_clear(out);
    buf_put_u8(out, MARKER);
    buf_put_varint(out, plain.len);
    int status = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (status == 0) status = put_section(out, &sections[i], compress_level, err);
        buf_free(&sections[i]);
    }
    return status;
}

/* ---- Decoding ---- */

struct decoder {
    struct buf sections[SECTION_COUNT];
    struct cursor heads;
    struct cursor values;
    struct buf row; /* These four are the last cell's. */
    struct buf qualifier;
    struct buf value;
    int64_t born;
};

static int fail_malformed(vv_error *err) {
    return vv_fail(err, -EBADMSG, "malformed diff-encoded block");
}

static int get_section(struct cursor *c, struct buf *out, vv_error *err) {
    struct packed packed = {.codec = (enum codec)cursor_bounded(c, CODEC_ZSTD)};
    /* A cell's head can be a little longer than the plain cell. */
    packed.raw_size = cursor_bounded(c, 4 * DIFF_BLOCK_MAX_BYTES);
    packed.bytes = cursor_sized(c);
    if (c->bad) return fail_malformed(err);
    uint8_t *const space = buf_extend(out, packed.raw_size);
    return space ? codec_unpack(&packed, space, err) : vv_fail_memory(err);
}

/* Returns whether it left the bytes as they were. */
static bool get_edit(struct cursor *heads, struct cursor *rest, struct buf *bytes) {
    const size_t old_len = bytes->len;
    const uint32_t dropped = cursor_bounded(heads, (uint32_t)old_len);
    const vv_slice added = cursor_take(rest, cursor_varint(heads));
    bytes->len = dropped > 0 ? old_len - (dropped - 1) : 0;
    buf_put(bytes, added);
    return added.len == 0 && bytes->len == old_len;
}

static struct cell get_cell(struct decoder *d) {
    struct cell cell = {.kind = (enum cell_kind)cursor_bounded(&d->heads, CELL_BLOB)};
    const bool is_same_row = get_edit(&d->heads, &d->heads, &d->row);
    const bool is_same_qualifier = get_edit(&d->heads, &d->heads, &d->qualifier);
    const int64_t time = plus(d->born, cursor_signed(&d->heads));
    const int64_t life = (int64_t)cursor_varint(&d->heads);
    cell.born = d->born = is_same_row && is_same_qualifier ? minus(time, life) : time;
    cell.died = plus(cell.born, life);
    cell.version = plus(cursor_signed(&d->heads), version_base(&cell));
    (void)get_edit(&d->heads, &d->values, &d->value);
    cell.row = buf_slice(&d->row);
    cell.qualifier = buf_slice(&d->qualifier);
    cell.value = buf_slice(&d->value);
    return cell;
}

static int expand(struct decoder *d, size_t plain_len, struct buf *plain, vv_error *err) {
    if (!buf_extend(plain, plain_len)) return vv_fail_memory(err);
    buf_clear(plain);
    d->heads = cursor_over(buf_slice(&d->sections[HEADS]));
    d->values = cursor_over(buf_slice(&d->sections[VALUES]));
    while (plain->len < plain_len) {
        const struct cell cell = get_cell(d);
        if (d->heads.bad || d->values.bad || cell.born >= cell.died) return fail_malformed(err);
        block_put_cell(plain, &cell, ANY_UNIT);
        if (plain->failed || d->row.failed || d->qualifier.failed || d->value.failed)
            return vv_fail_memory(err);
    }
    const bool is_whole =
        plain->len == plain_len && cursor_done(&d->heads) && cursor_done(&d->values);
    return is_whole ? 0 : fail_malformed(err);
}

bool diff_block_is(const struct packed *payload) {
    return packed_is_raw(payload) && payload->bytes.len > 0 && payload->bytes.ptr[0] == MARKER;
}

int diff_block_decode(vv_slice payload, struct buf *plain, vv_error *err) {
    struct decoder d = {0};
    struct cursor c = cursor_over(slice_from(payload, 1));
    const uint32_t plain_len = cursor_bounded(&c, DIFF_BLOCK_MAX_BYTES);
    int status = 0;
    for (size_t i = 0; status == 0 && i < SECTION_COUNT; i++)
        status = get_section(&c, &d.sections[i], err);
    if (status == 0)
        status = cursor_done(&c) ? expand(&d, plain_len, plain, err) : fail_malformed(err);
    for (size_t i = 0; i < SECTION_COUNT; i++) buf_free(&d.sections[i]);
    buf_free(&d.row);
    buf_free(&d.qualifier);
    buf_free(&d.value);
    return status;
}
