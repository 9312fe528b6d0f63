/* How the *rows*.c files encode and decode keys and small values. No other file includes it. */
#pragma once

#include "base/cursor.h"
#include "fs/core/rows.h"

enum {
    HEADER_ID = 0 /* Its row describes the filesystem, and its prefix lists the orphans. */
};

static inline uint8_t *extend(struct rows_key *r, size_t len) {
    VV_ASSERT(len <= sizeof r->bytes - r->len);
    r->len += len;
    return r->bytes + r->len - len;
}

static inline void add_u32(struct rows_key *r, uint32_t value) {
    store_u32(extend(r, sizeof value), value);
}

static inline void add_u64(struct rows_key *r, uint64_t value) {
    store_u64(extend(r, sizeof value), value);
}

static inline void add_varint(struct rows_key *r, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *extend(r, 1) = (uint8_t)(value | 0x80);
    *extend(r, 1) = (uint8_t)value;
}

static inline void add_bytes(struct rows_key *r, vv_slice bytes) {
    memcpy(extend(r, bytes.len), bytes.ptr, bytes.len);
}

static inline vv_slice bytes_of(const struct rows_key *r) {
    return slice_of(r->bytes, r->len);
}

/* Takes the rest, which must be 1 to `max` bytes with no NUL, as a string. */
static inline void take_string(struct cursor *c, size_t max, char *out) {
    const vv_slice text = cursor_take(c, c->rest.len);
    if (text.len == 0 || text.len > max || memchr(text.ptr, '\0', text.len)) c->bad = true;
    if (c->bad) return;
    memcpy(out, text.ptr, text.len);
    out[text.len] = '\0';
}

static inline int finish(const struct cursor *c, const char *what, vv_error *err) {
    return cursor_done(c) ? 1 : vv_fail(err, -EBADMSG, "malformed %s", what);
}

typedef void value_decoder(struct cursor *c, void *out);

static inline struct varve_column meta_column(struct rows_key *row, uint64_t id,
                                              const char *qualifier) {
    return (struct varve_column){rows_id_key(row, id), FAMILY_META, slice_of_string(qualifier)};
}

/* The qualifier is a string. */
static inline int get_value(struct varve_table *table, const struct varve_column *column,
                            int64_t as_of, value_decoder *decode, void *out, vv_error *err) {
    struct varve_cell *cell = NULL;
    int rc = varve_get(table, column, as_of, &cell, err);
    if (rc <= 0) return rc;
    struct cursor c = cursor_over(cell->value);
    decode(&c, out);
    rc = finish(&c, (const char *)column->qualifier.ptr, err);
    varve_cell_free(cell);
    return rc;
}

static inline int get_meta(struct varve_table *table, struct fs_ref file, const char *qualifier,
                           value_decoder *decode, void *out, vv_error *err) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, file.id, qualifier);
    return get_value(table, &column, file.as_of, decode, out, err);
}

static inline void put_meta(struct varve_table *table, struct varve_batch *batch, uint64_t id,
                            const char *qualifier, vv_slice value) {
    struct rows_key row;
    const struct varve_column column = meta_column(&row, id, qualifier);
    varve_put(batch, table, &column, VARVE_AUTO_VERSION, value);
}
