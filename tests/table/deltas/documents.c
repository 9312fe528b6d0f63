#include "tests/table/deltas/documents.h"

#include <xxhash.h>

enum {
    LONGEST_EDIT = 60
};

struct key {
    uint8_t row[sizeof(uint64_t)];
    uint8_t qualifier[sizeof(uint32_t)];
};

static struct varve_column column_of(struct key *key, uint64_t row, uint32_t chunk) {
    store_u64(key->row, row);
    store_u32(key->qualifier, chunk);
    return (struct varve_column){slice_of(key->row, sizeof key->row), 0,
                                 slice_of(key->qualifier, sizeof key->qualifier)};
}

void documents_free(struct documents *d) {
    for (size_t i = 0; i < DOCUMENTS; i++) buf_free(&d->bodies[i]);
    VEC_FREE(&d->versions);
}

static void put_random(struct documents *d, struct buf *out, size_t len) {
    uint8_t *const space = buf_extend(out, len);
    if (len > 0) rng_fill(&d->rng, space, len);
}

void document_fill(struct documents *d, unsigned document, size_t size) {
    buf_clear(&d->bodies[document]);
    put_random(d, &d->bodies[document], size);
}

void document_edit(struct documents *d, unsigned document) {
    const vv_slice body = buf_slice(&d->bodies[document]);
    const size_t at = rng_below(&d->rng, body.len / 2 + 1);
    struct buf edited = {0};
    buf_put(&edited, slice_head(body, at));
    put_random(d, &edited, rng_between(&d->rng, 1, LONGEST_EDIT));
    buf_put(&edited, slice_from(body, at + rng_below(&d->rng, LONGEST_EDIT)));
    buf_free(&d->bodies[document]);
    d->bodies[document] = edited;
}

vv_slice document_secret(uint64_t row, uint8_t out[SECRET_BYTES]) {
    struct rng rng = rng_fork(&(struct rng){~row});
    rng_fill(&rng, out, SECRET_BYTES);
    return slice_of(out, SECRET_BYTES);
}

static struct varve_batch *begin_emptying(const struct documents *d, uint64_t row) {
    struct varve_batch *batch = NULL;
    struct key key;
    assert_ok(varve_batch_new(d->db, &batch, &test_error));
    varve_delete_row(batch, d->table, column_of(&key, row, 0).row);
    return batch;
}

static int64_t commit(struct varve_batch *batch) {
    int64_t time = 0;
    assert_ok(varve_batch_commit(batch, &time, &test_error));
    varve_batch_free(batch);
    return time;
}

void document_save(struct documents *d, unsigned document, enum save how) {
    const uint64_t old_row = d->rows[document];
    if (how != SAVE_IN_PLACE || old_row == 0) d->rows[document] = ++d->last_row;
    struct version v = {.document = document, .row = d->rows[document]};
    struct buf bytes = {0};
    buf_put(&bytes, document_secret(v.row, (uint8_t[SECRET_BYTES]){0}));
    buf_put(&bytes, buf_slice(&d->bodies[document]));
    v.digest = XXH3_64bits(bytes.ptr, bytes.len);
    if (how == SAVE_BY_UNLINK) (void)commit(begin_emptying(d, old_row));
    struct varve_batch *const batch = begin_emptying(d, v.row);
    for (size_t at = 0; at < bytes.len; at += DOCUMENT_CHUNK_BYTES) {
        struct key key;
        const struct varve_column column =
            column_of(&key, v.row, (uint32_t)(at / DOCUMENT_CHUNK_BYTES));
        varve_put_blob(batch, d->table, &column, VARVE_AUTO_VERSION,
                       slice_head(slice_from(buf_slice(&bytes), at), DOCUMENT_CHUNK_BYTES));
    }
    v.time = commit(batch);
    if (how == SAVE_BY_RENAME) v.time = commit(begin_emptying(d, old_row));
    assert_true(VEC_PUSH(&d->versions, v));
    buf_free(&bytes);
}

static struct varve_table *table_in(struct varve *db) {
    struct varve_table *table = NULL;
    assert_ok(varve_table_find(db, "t", &table, &test_error));
    return table;
}

static struct varve_scan *scan_version(struct varve *db, const struct version *v) {
    struct key key;
    struct varve_scan *scan = NULL;
    const struct varve_query query = {
        .from_row = column_of(&key, v->row, 0).row, .one_row = true, .as_of = v->time};
    assert_ok(varve_scan_open(table_in(db), &query, &scan, &test_error));
    return scan;
}

void document_restore(struct documents *d, size_t version) {
    struct version v = d->versions.at[version];
    (void)commit(begin_emptying(d, d->rows[v.document]));
    struct varve_batch *const batch = begin_emptying(d, v.row);
    struct varve_scan *const scan = scan_version(d->db, &v);
    struct buf bytes = {0};
    for (struct varve_cell cell; assert_ok(varve_scan_next(scan, &cell, &test_error)) > 0;) {
        varve_put_reference(batch, d->table, &cell.column, VARVE_AUTO_VERSION, &cell.blob);
        assert_ok(varve_blob_read(d->db, &cell.blob, 0, cell.blob.size,
                                  buf_extend(&bytes, cell.blob.size), &test_error));
    }
    v.time = commit(batch);
    varve_scan_close(scan);
    d->rows[v.document] = v.row;
    buf_set(&d->bodies[v.document], slice_from(buf_slice(&bytes), SECRET_BYTES));
    buf_free(&bytes);
    assert_true(VEC_PUSH(&d->versions, v));
}

int document_erase(struct documents *d, uint64_t row) {
    for (size_t i = 0; i < d->versions.len; i++)
        d->versions.at[i].is_erased |= d->versions.at[i].row == row;
    for (size_t i = 0; i < DOCUMENTS; i++)
        if (d->rows[i] == row) d->rows[i] = 0;
    struct key key;
    const struct varve_erasure target = {d->table, column_of(&key, row, 0), .whole_row = true};
    return varve_erase(d->db, &target, 1, &test_error);
}

int version_read(struct varve *db, const struct version *v) {
    struct varve_scan *const scan = scan_version(db, v);
    struct buf bytes = {0};
    int status = 0;
    for (struct varve_cell cell;
         status == 0 && assert_ok(varve_scan_next(scan, &cell, &test_error)) > 0;) {
        /* Some are read whole, and some in two parts. */
        uint8_t *const space = buf_extend(&bytes, cell.blob.size);
        const uint32_t head = cell.blob.record % 2 ? cell.blob.size : cell.blob.size / 3;
        status = varve_blob_read(db, &cell.blob, 0, head, space, &test_error);
        if (status == 0)
            status = varve_blob_read(db, &cell.blob, head, cell.blob.size - head, space + head,
                                     &test_error);
    }
    varve_scan_close(scan);
    if (status == 0) assert_int_equal(XXH3_64bits(bytes.ptr, bytes.len), v->digest);
    buf_free(&bytes);
    return status;
}

struct varve_blob version_blob(const struct documents *d, size_t version, uint32_t chunk) {
    const struct version *const v = &d->versions.at[version];
    struct key key;
    const struct varve_column column = column_of(&key, v->row, chunk);
    struct varve_cell *cell = NULL;
    assert_true(assert_ok(varve_get(d->table, &column, v->time, &cell, &test_error)) == 1);
    const struct varve_blob blob = cell->blob;
    varve_cell_free(cell);
    return blob;
}

bool version_is_kept(struct varve *db, const struct version *v) {
    return !v->is_erased && varve_readable_before(db, table_in(db), v->time) == v->time;
}

size_t documents_check(const struct documents *d, struct varve *db, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (!version_is_kept(db, &d->versions.at[i])) continue;
        assert_ok(version_read(db, &d->versions.at[i]));
        kept++;
    }
    return kept;
}
