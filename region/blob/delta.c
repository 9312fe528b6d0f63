#include "region/blob/delta.h"

#include "base/frame.h"

enum {
    COMPRESS_LEVEL = 9,      /* Deltas are small, and are made in the background. */
    MAX_BYTES_PER_BYTE = 16, /* Of a body, which it would reach if each byte were a piece. */
};

typedef VEC(struct varve_blob) blob_list;

int blob_compare(const void *left, const void *right) {
    const struct varve_blob *a = left;
    const struct varve_blob *b = right;
    return a->pack != b->pack ? VV_ORDER(a->pack, b->pack) : VV_ORDER(a->record, b->record);
}

void delta_free(struct delta *d) {
    VEC_FREE(&d->pieces);
    buf_free(&d->literals);
    *d = (struct delta){0};
}

static void add_piece(struct delta *d, const struct varve_blob *base, uint32_t from, uint32_t len) {
    if (len == 0) return;
    struct delta_piece *const last = d->pieces.len ? &d->pieces.at[d->pieces.len - 1] : NULL;
    VV_ASSERT(d->pieces.at || d->pieces.capacity == 0);
    const struct delta_piece next = {d->size, len, from, {base->pack, base->record, 0}};
    if (last && blob_compare(&last->base, base) == 0 && last->from + last->len == from)
        last->len += len;
    else if (!VEC_PUSH(&d->pieces, next))
        d->literals.failed = true;
    d->size += len;
}

void delta_add_literal(struct delta *d, vv_slice bytes) {
    add_piece(d, &(struct varve_blob){0}, (uint32_t)d->literals.len, (uint32_t)bytes.len);
    buf_put(&d->literals, bytes);
}

void delta_add_copy(struct delta *d, const struct varve_blob *base, uint32_t from, uint32_t len) {
    VV_ASSERT(base->pack != 0);
    add_piece(d, base, from, len);
}

int delta_check(const struct delta *d, vv_error *err) {
    return buf_check(&d->literals, err);
}

size_t delta_find_piece(const struct delta *d, uint32_t at) {
    size_t low = 0;
    for (size_t high = d->pieces.len; high - low > 1;) {
        const size_t middle = low + (high - low) / 2;
        *(d->pieces.at[middle].at <= at ? &low : &high) = middle;
    }
    return low;
}

/* ---- The head ---- */

struct delta_head delta_head_read(vv_slice head) {
    struct delta_head h = {.cursor = cursor_over(head)};
    h.level = cursor_bounded(&h.cursor, DELTA_MAX_LEVEL);
    h.bases_left = cursor_bounded(&h.cursor, VARVE_MAX_VALUE);
    return h;
}

bool delta_head_next(struct delta_head *h) {
    if (h->bases_left == 0) return false;
    h->bases_left--;
    const uint32_t step = cursor_bounded(&h->cursor, 2 * FRAME_MAX_TAG + 1);
    if (step & 1) h->base = (struct varve_blob){.pack = cursor_u64(&h->cursor)};
    h->base.record += step >> 1;
    h->cursor.bad |= h->base.pack == 0;
    return !h->cursor.bad;
}

vv_slice delta_head_in(vv_slice payload) {
    struct delta_head h = delta_head_read(payload);
    while (delta_head_next(&h)) continue;
    if (h.cursor.bad || h.level == 0) return SLICE_EMPTY;
    return slice_head(payload, payload.len - h.cursor.rest.len);
}

static void put_head(struct buf *out, uint32_t level, const blob_list *bases) {
    buf_put_varint(out, level);
    buf_put_varint(out, bases->len);
    for (size_t i = 0; i < bases->len; i++) {
        const struct varve_blob *const base = &bases->at[i];
        const bool is_first = i == 0 || base[-1].pack != base->pack;
        buf_put_varint(out, (base->record - (is_first ? 0 : base[-1].record)) << 1 | is_first);
        if (is_first) buf_put_u64(out, base->pack);
    }
}

/* ---- Packing ---- */

static bool list_bases(const struct delta *d, blob_list *out) {
    for (size_t i = 0; i < d->pieces.len; i++)
        if (!delta_is_literal(&d->pieces.at[i]) && !VEC_PUSH(out, d->pieces.at[i].base))
            return false;
    VEC_SORT(out, blob_compare);
    size_t count = 0;
    for (size_t i = 0; i < out->len; i++)
        if (count == 0 || blob_compare(&out->at[count - 1], &out->at[i]) != 0)
            out->at[count++] = out->at[i];
    out->len = count;
    return true;
}

/* Most copies start close to where the one before them ended. */
static void put_body(struct buf *out, const struct delta *d, const blob_list *bases) {
    int64_t end = 0;
    for (size_t i = 0; i < d->pieces.len; i++) {
        const struct delta_piece *const piece = &d->pieces.at[i];
        const struct varve_blob *const base =
            delta_is_literal(piece) || !bases->at
                ? NULL
                : bsearch(&piece->base, bases->at, bases->len, sizeof *base, blob_compare);
        buf_put_varint(out, piece->len);
        buf_put_varint(out, base ? (uint64_t)(base - bases->at) + 1 : 0);
        if (!base) continue;
        buf_put_signed(out, piece->from - end);
        end = piece->from + piece->len;
    }
    buf_put(out, buf_slice(&d->literals));
}

int delta_pack(const struct delta *d, struct buf *scratch, struct packed *out, vv_error *err) {
    blob_list bases = {0};
    struct buf body = {0};
    struct buf compressed = {0};
    struct packed packed;
    int status = list_bases(d, &bases) ? delta_check(d, err) : vv_fail_memory(err);
    if (status == 0) put_body(&body, d, &bases);
    if (status == 0) status = buf_check(&body, err);
    if (status == 0)
        status = codec_pack(buf_slice(&body), COMPRESS_LEVEL, &compressed, &packed, err);
    if (status == 0) {
        buf_clear(scratch);
        put_head(scratch, d->level, &bases);
        buf_put_varint(scratch, packed_is_raw(&packed) ? 0 : packed.raw_size);
        buf_put(scratch, packed.bytes);
        *out = (struct packed){CODEC_DELTA, d->size, buf_slice(scratch)};
        status = buf_check(scratch, err);
    }
    VEC_FREE(&bases);
    buf_free(&body);
    buf_free(&compressed);
    return status;
}

/* ---- Unpacking ---- */

static int fail_malformed(vv_error *err) {
    return vv_fail(err, -EBADMSG, "a delta is malformed");
}

static int get_body(vv_slice body, const blob_list *bases, uint32_t size, struct delta *d,
                    vv_error *err) {
    struct cursor c = cursor_over(body);
    uint32_t literal_bytes = 0;
    for (uint64_t end = 0; d->size < size;) {
        const uint32_t len = cursor_bounded(&c, size - d->size);
        const uint32_t number = cursor_bounded(&c, (uint32_t)bases->len);
        const uint64_t from = number ? end + (uint64_t)cursor_signed(&c) : literal_bytes;
        if (c.bad || len == 0 || from > VARVE_MAX_VALUE) return fail_malformed(err);
        if (number > 0 && bases->at) {
            add_piece(d, &bases->at[number - 1], (uint32_t)from, len);
            end = from + len;
        } else {
            add_piece(d, &(struct varve_blob){0}, literal_bytes, len);
            literal_bytes += len;
        }
    }
    buf_put(&d->literals, cursor_take(&c, literal_bytes));
    return cursor_done(&c) ? delta_check(d, err) : fail_malformed(err);
}

/* Gives the body that follows the head, unpacked into `scratch` if it needs that. */
static int find_body(struct cursor *c, uint32_t size, struct buf *scratch, vv_slice *out,
                     vv_error *err) {
    const uint32_t body_size = cursor_bounded(c, size * MAX_BYTES_PER_BYTE);
    if (c->bad) return fail_malformed(err);
    *out = c->rest;
    if (body_size == 0) return 0;
    uint8_t *const space = buf_extend(scratch, body_size);
    if (!space) return vv_fail_memory(err);
    *out = buf_slice(scratch);
    return codec_unpack(&(struct packed){CODEC_ZSTD, body_size, c->rest}, space, err);
}

int delta_unpack(const struct packed *payload, struct delta *out, vv_error *err) {
    struct delta_head head = delta_head_read(payload->bytes);
    if (head.level == 0 || payload->raw_size > VARVE_MAX_VALUE) return fail_malformed(err);
    out->level = head.level;
    blob_list bases = {0};
    struct buf scratch = {0};
    vv_slice body = {0};
    int status = 0;
    while (status == 0 && delta_head_next(&head))
        if (!VEC_PUSH(&bases, head.base)) status = vv_fail_memory(err);
    if (status == 0) status = find_body(&head.cursor, payload->raw_size, &scratch, &body, err);
    if (status == 0) status = get_body(body, &bases, payload->raw_size, out, err);
    VEC_FREE(&bases);
    buf_free(&scratch);
    return status;
}
