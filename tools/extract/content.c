#include "tools/extract/content.h"

#include <stdlib.h>

struct content_reader {
    const struct rows *rows;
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

struct content_reader *content_reader_new(const struct rows *rows) {
    struct content_reader *const reader = malloc(sizeof *reader);
    if (!reader) return NULL;
    reader->rows = rows;
    reader->pool = thread_pool_new(THREAD_POOL_COMPUTES);
    return reader;
}

void content_reader_free(struct content_reader *reader) {
    if (reader) thread_pool_free(reader->pool);
    free(reader);
}

static struct span span_of(const struct content_reader *r, size_t item) {
    const uint64_t from = r->span.from + item * CONTENT_PIECE_BYTES;
    return span_overlap((struct span){from, from + CONTENT_PIECE_BYTES}, r->span);
}

static void read_piece(void *context, size_t item) {
    struct content_reader *const r = context;
    struct piece *const piece = &r->pieces[item];
    piece->rc = chunks_read(r->rows, r->file, span_of(r, item), piece->bytes, &piece->err);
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
