#include "fs/core/write_buffer.h"

#include "base/vec.h"

struct dirty_chunk {
    struct chunk_layout stored;
    page_set dirty; /* Only these pages of `bytes` are valid. */
    bool must_coalesce;
    uint8_t bytes[FS_CHUNK_BYTES];
};

struct write_buffer {
    const struct rows *rows;
    struct write_buffer_totals *totals;
    size_t dirty_pages;
    size_t staged_pages;
    uint64_t id;
    uint64_t stored_size;
    uint64_t stored_pages;
    VEC(struct dirty_chunk *) chunks;
};

struct write_buffer *write_buffer_new(const struct rows *rows, const struct fs_attr *stored,
                                      struct write_buffer_totals *totals) {
    struct write_buffer *b = calloc(1, sizeof *b);
    if (!b) return NULL;
    b->rows = rows;
    b->totals = totals;
    b->id = stored->id;
    b->stored_size = stored->size;
    b->stored_pages = stored->pages;
    return b;
}

void write_buffer_free(struct write_buffer *b) {
    if (!b) return;
    atomic_fetch_sub(&b->totals->bytes, write_buffer_bytes(b));
    atomic_fetch_sub(&b->totals->dirty_pages, b->dirty_pages);
    for (size_t i = 0; i < b->chunks.len; i++) free(b->chunks.at[i]);
    VEC_FREE(&b->chunks);
    free(b);
}

size_t write_buffer_bytes(const struct write_buffer *b) {
    return b->chunks.len * FS_CHUNK_BYTES;
}

size_t write_buffer_dirty_pages(const struct write_buffer *b) {
    return b->dirty_pages;
}

size_t write_buffer_staged_pages(const struct write_buffer *b) {
    return b->staged_pages;
}

void write_buffer_leave_out(const struct write_buffer *b, struct fs_attr *attr) {
    attr->size = b->stored_size;
    attr->pages = b->stored_pages;
}

static page_set stored_pages(const struct dirty_chunk *chunk) {
    return chunk->stored.base | chunk->stored.overlaid;
}

/* Newest first, since most writes follow the one before. */
static struct dirty_chunk *find_chunk(const struct write_buffer *b, uint64_t index) {
    for (size_t i = b->chunks.len; i-- > 0;)
        if (b->chunks.at[i]->stored.index == index) return b->chunks.at[i];
    return NULL;
}

/* Returns NULL on failure. */
static struct dirty_chunk *ensure_chunk(struct write_buffer *b, uint64_t index, vv_error *err) {
    struct dirty_chunk *chunk = find_chunk(b, index);
    if (chunk) return chunk;

    struct chunk_layout layout = {.index = index};
    if (b->stored_pages > 0 && chunk_span(index).from < b->stored_size &&
        chunks_get_layout(b->rows, b->id, index, &layout, err) < 0)
        return NULL;

    chunk = malloc(sizeof *chunk);
    if (!chunk || !VEC_PUSH(&b->chunks, chunk)) {
        free(chunk);
        (void)vv_fail_memory(err);
        return NULL;
    }
    chunk->stored = layout;
    chunk->dirty = 0;
    chunk->must_coalesce = false;
    atomic_fetch_add(&b->totals->bytes, FS_CHUNK_BYTES);
    return chunk;
}

/* Fills those of `pages` that are not dirty with what is stored. */
static int load_pages(const struct write_buffer *b, struct dirty_chunk *chunk, page_set pages,
                      vv_error *err) {
    const page_set clean = pages & ~chunk->dirty;
    for (page_set holes = clean & ~stored_pages(chunk); holes;) {
        const struct span run = pages_take_run(&holes, 0);
        memset(chunk->bytes + run.from, 0, span_len(run));
    }
    for (page_set left = clean & stored_pages(chunk); left;) {
        const struct span run = pages_take_run(&left, chunk->stored.index);
        uint8_t *const at = chunk->bytes + run.from % FS_CHUNK_BYTES;
        if (chunks_read(b->rows, fs_live(b->id), run, at, err) < 0) return vv_error_code(err);
    }
    return 0;
}

/* The pages that a write changes only in part. */
static page_set edge_pages(struct span part) {
    page_set edges = 0;
    if (part.from % FS_PAGE_BYTES) edges |= 1U << part.from / FS_PAGE_BYTES;
    if (part.to % FS_PAGE_BYTES) edges |= 1U << part.to / FS_PAGE_BYTES;
    return edges;
}

static unsigned holes_among(const struct dirty_chunk *chunk, page_set pages) {
    return pages_count(pages & ~(chunk->dirty | stored_pages(chunk)));
}

int write_buffer_count_holes(struct write_buffer *b, struct span span, uint64_t *pages,
                             vv_error *err) {
    *pages = 0;
    for (uint64_t index = span.from / FS_CHUNK_BYTES; index < chunks_for(span.to); index++) {
        const struct dirty_chunk *const chunk = ensure_chunk(b, index, err);
        if (!chunk) return vv_error_code(err);
        const struct span part = span_within_chunk(span, index);
        *pages += holes_among(chunk, pages_touched(part.from, part.to));
    }
    return 0;
}

int write_buffer_write(struct write_buffer *b, uint64_t offset, vv_slice data, struct fs_attr *attr,
                       vv_error *err) {
    const struct span span = {offset, offset + data.len};
    const uint64_t first = offset / FS_CHUNK_BYTES;
    const uint64_t end = chunks_for(span.to);

    /* All that can fail comes first, and makes no page dirty. */
    for (uint64_t index = first; index < end; index++) {
        struct dirty_chunk *chunk = ensure_chunk(b, index, err);
        if (!chunk || load_pages(b, chunk, edge_pages(span_within_chunk(span, index)), err) < 0)
            return vv_error_code(err);
    }

    const size_t dirty_before = b->dirty_pages;
    const uint8_t *source = data.ptr;
    for (uint64_t index = first; index < end; index++) {
        struct dirty_chunk *chunk = find_chunk(b, index);
        VV_ASSERT(chunk);
        const struct span part = span_within_chunk(span, index);
        const page_set touched = pages_touched(part.from, part.to);
        memcpy(chunk->bytes + part.from, source, span_len(part));
        source += span_len(part);
        attr->pages += holes_among(chunk, touched);
        b->dirty_pages += pages_count(touched & ~chunk->dirty);
        chunk->dirty |= touched;
    }
    atomic_fetch_add(&b->totals->dirty_pages, b->dirty_pages - dirty_before);
    attr->size = VV_MAX(attr->size, span.to);
    return 0;
}

int write_buffer_coalesce(struct write_buffer *b, uint64_t index, vv_error *err) {
    struct dirty_chunk *chunk = ensure_chunk(b, index, err);
    if (!chunk) return vv_error_code(err);
    chunk->must_coalesce = true;
    return 0;
}

void write_buffer_overlay(const struct write_buffer *b, struct span wanted, uint8_t *out) {
    for (uint64_t index = wanted.from / FS_CHUNK_BYTES; index < chunks_for(wanted.to); index++) {
        const struct dirty_chunk *chunk = find_chunk(b, index);
        for (page_set left = chunk ? chunk->dirty : 0; left;) {
            const struct span run = span_overlap(pages_take_run(&left, index), wanted);
            if (span_len(run))
                memcpy(out + (run.from - wanted.from), chunk->bytes + run.from % FS_CHUNK_BYTES,
                       span_len(run));
        }
    }
}

/* Whether to store the whole chunk as one base cell, which reads fast and can be shared, rather
 * than add page cells, which cost less to write. */
static bool deserves_rewrite(const struct write_buffer *b, const struct dirty_chunk *chunk,
                             uint64_t size) {
    const page_set pages = stored_pages(chunk) | chunk->dirty;
    const page_set loose = chunk->stored.overlaid | chunk->dirty;
    /* One cell cannot have holes, and filling them would falsify the count of pages. */
    if (loose == 0 || pages_leading(pages) != pages_count(pages)) return false;

    const uint64_t end = chunk_span(chunk->stored.index).to;
    const bool was_full = stored_pages(chunk) == ALL_PAGES && b->stored_size >= end;
    const bool is_full = pages == ALL_PAGES && size >= end;
    return chunk->must_coalesce || loose == pages || (is_full && !was_full) ||
           2 * pages_count(chunk->dirty) > pages_count(pages);
}

bool write_buffer_stage(struct write_buffer *b, struct varve_batch *batch, uint64_t size) {
    struct blob_queue queue;
    queue.count = 0;
    const struct chunk_writer writer = {b->rows, batch, b->id, size, &queue};
    bool took_page_cells = false;
    b->staged_pages = 0;
    for (size_t i = 0; i < b->chunks.len; i++) {
        struct dirty_chunk *chunk = b->chunks.at[i];
        /* Old bytes that cannot be read must not keep the new ones from being stored. Whoever
         * reads the old ones will hear of it. */
        vv_error unreadable;
        if (deserves_rewrite(b, chunk, size) &&
            load_pages(b, chunk, stored_pages(chunk), &unreadable) == 0) {
            chunks_rewrite(&writer, &chunk->stored, stored_pages(chunk) | chunk->dirty,
                           chunk->bytes);
            b->staged_pages += pages_count(stored_pages(chunk) | chunk->dirty);
        } else if (chunk->dirty) {
            chunks_put_pages(&writer, chunk->stored.index, chunk->dirty, chunk->bytes);
            b->staged_pages += pages_count(chunk->dirty);
            took_page_cells = true;
        }
    }
    chunks_empty_queue(&writer);
    return took_page_cells;
}
