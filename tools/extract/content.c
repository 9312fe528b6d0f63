#include "tools/extract/content.h"

#include <stdlib.h>

#include "fs/core/tree_rows.h"
#include "rpc/client/remote.h"

enum {
    MAX_SESSIONS = 4
};

struct content_reader {
    const struct target *target;    /* Until the further sessions have been opened. */
    struct rows rows[MAX_SESSIONS]; /* The first is the caller's. */
    size_t rows_count;
    struct thread_pool *pool;

    struct fs_ref file;
    struct span span;
    content_visitor *visit;
    void *context;
    struct piece {
        int rc;
        vv_error err;
        uint8_t bytes[CONTENT_PIECE_BYTES];
    } pieces[CONTENT_MAX_BYTES / CONTENT_PIECE_BYTES];
};

struct content_reader *content_reader_new(const struct rows *rows, const struct target *target) {
    struct content_reader *const r = malloc(sizeof *r);
    if (!r) return NULL;
    r->target = remote_is_session(rows->db) ? target : NULL;
    r->rows[0] = *rows;
    r->rows_count = 1;
    r->pool = thread_pool_new(r->target ? THREAD_POOL_WAITS : THREAD_POOL_COMPUTES);
    return r;
}

void content_reader_free(struct content_reader *r) {
    if (!r) return;
    thread_pool_free(r->pool);
    vv_error ignored; /* They have only read. */
    for (size_t i = 1; i < r->rows_count; i++) (void)varve_close(r->rows[i].db, &ignored);
    free(r);
}

/* A session makes one call at a time, and a blob takes a call. Fewer are only slower. */
static void open_more_sessions(struct content_reader *r) {
    const struct varve_options options = {.read_only = true};
    struct varve *db = NULL;
    vv_error ignored;
    while (r->rows_count < MAX_SESSIONS && remote_open(r->target, &options, &db, &ignored) == 0) {
        if (tree_rows_find(db, r->target->branch, &r->rows[r->rows_count], &ignored) <= 0) {
            (void)varve_close(db, &ignored);
            break;
        }
        r->rows_count++;
    }
    r->target = NULL;
}

static struct span span_of(const struct content_reader *r, size_t item) {
    const uint64_t from = r->span.from + item * CONTENT_PIECE_BYTES;
    return span_overlap((struct span){from, from + CONTENT_PIECE_BYTES}, r->span);
}

static void read_piece(void *context, size_t item) {
    struct content_reader *const r = context;
    struct piece *const piece = &r->pieces[item];
    piece->rc = chunks_read(&r->rows[item % r->rows_count], r->file, span_of(r, item), piece->bytes,
                            &piece->err);
}

static int visit_piece(void *context, size_t item, vv_error *err) {
    const struct content_reader *const r = context;
    const struct piece *const piece = &r->pieces[item];
    const struct span span = span_of(r, item);
    if (piece->rc >= 0)
        return r->visit(r->context, span.from, slice_of(piece->bytes, span_len(span)), err);
    *err = piece->err;
    return vv_wrap(err, "in the store");
}

int content_read(struct content_reader *r, struct fs_ref file, struct span span,
                 content_visitor *visit, void *context, vv_error *err) {
    if (r->target && span_len(span) > CONTENT_PIECE_BYTES) open_more_sessions(r);
    r->file = file;
    r->visit = visit;
    r->context = context;
    for (uint64_t from = span.from; from < span.to; from += CONTENT_MAX_BYTES) {
        r->span = span_overlap((struct span){from, from + CONTENT_MAX_BYTES}, span);
        const size_t count = (span_len(r->span) + CONTENT_PIECE_BYTES - 1) / CONTENT_PIECE_BYTES;
        const struct thread_pool_job job = {r, count, read_piece, visit_piece};
        if (thread_pool_run(count > 1 ? r->pool : NULL, &job, err) < 0) return vv_error_code(err);
    }
    return 0;
}
