#include "fs/core/chunks.h"

#include <stdlib.h>

#include "base/cursor.h"

enum {
    WHOLE_CHUNK = -1, /* As a page number: the base cell. */
    /* Every access to a row reads all of its range tombstones, so a file that is emptied again and
     * again must not pile them up. Small deletions therefore go cell by cell. */
    MAX_CHUNKS_DELETED_SINGLY = 32,
};

static struct varve_column data_column(struct data_key *key, uint64_t id, uint64_t index,
                                       int page) {
    size_t len = sizeof index;
    store_u64(key->row, id);
    store_u64(key->qualifier, index);
    if (page != WHOLE_CHUNK) key->qualifier[len++] = (uint8_t)page;
    return (struct varve_column){slice_of(key->row, sizeof key->row), FAMILY_DATA,
                                 slice_of(key->qualifier, len)};
}

static struct span page_span(uint64_t index, int page) {
    const uint64_t from = chunk_span(index).from + (uint64_t)page * FS_PAGE_BYTES;
    return (struct span){from, from + FS_PAGE_BYTES};
}

struct span pages_take_run(page_set *pages, uint64_t index) {
    const int first = __builtin_ctz(*pages);
    const int end = first + (int)pages_leading(*pages >> first);
    *pages &= ~((1U << end) - 1);
    return (struct span){page_span(index, first).from, page_span(index, end).from};
}

/* ---- Walking over chunks ---- */

struct stored_chunk {
    struct chunk_layout layout;
    struct varve_blob blob; /* Of size 0 unless the chunk's cell names one. */
};

struct walker {
    /* May be NULL. */
    void (*on_cell)(void *context, uint64_t index, int page, const struct varve_cell *cell);
    /* Follows the cells of each chunk that has any. A result above 0 ends the walk. */
    int (*on_chunk)(void *context, const struct stored_chunk *chunk, vv_error *err);
    void *context;
};

static int parse_cell(const struct varve_cell *cell, uint64_t *index, int *page, vv_error *err) {
    struct cursor c = cursor_over(cell->column.qualifier);
    *index = cursor_u64(&c);
    *page = cursor_more(&c) ? cursor_u8(&c) : WHOLE_CHUNK;
    const bool fits = cell->is_blob ? *page == WHOLE_CHUNK && cell->blob.size <= FS_CHUNK_BYTES
                                    : cell->value.len <= FS_PAGE_BYTES;
    if (cursor_done(&c) && *page < CHUNK_PAGES && fits) return 0;
    return vv_fail(err, -EBADMSG, "malformed data cell");
}

int chunks_index_of(const struct varve_cell *cell, uint64_t *index, vv_error *err) {
    int page;
    return parse_cell(cell, index, &page, err);
}

static size_t cell_len(const struct varve_cell *cell) {
    return cell->is_blob ? cell->blob.size : cell->value.len;
}

int chunks_decode(const struct varve_cell *cell, struct chunk_cell *out, vv_error *err) {
    int page;
    if (parse_cell(cell, &out->index, &page, err) < 0) return vv_error_code(err);
    out->is_base = page == WHOLE_CHUNK;
    out->pages = out->is_base ? pages_touched(0, cell_len(cell)) : 1U << page;
    out->end = page_span(out->index, VV_MAX(page, 0)).from + cell_len(cell);
    return 0;
}

static void add_cell(const struct walker *walker, struct stored_chunk *chunk, int page,
                     const struct varve_cell *cell) {
    if (page != WHOLE_CHUNK) {
        chunk->layout.overlaid |= 1U << page;
    } else {
        chunk->layout.base = pages_touched(0, cell_len(cell));
        chunk->layout.base_committed = cell->committed;
    }
    if (cell->is_blob) chunk->blob = cell->blob;
    if (walker->on_cell) walker->on_cell(walker->context, chunk->layout.index, page, cell);
}

static int end_chunk(const struct walker *walker, const struct stored_chunk *chunk, vv_error *err) {
    if (!(chunk->layout.base | chunk->layout.overlaid)) return 0;
    return walker->on_chunk(walker->context, chunk, err);
}

/* Visits the chunks that `span` touches. */
static int walk(const struct rows *rows, struct fs_ref file, struct span span,
                const struct walker *walker, vv_error *err) {
    if (span.from >= span.to) return 0;
    struct data_key first_key;
    struct data_key end_key;
    const struct varve_column first =
        data_column(&first_key, file.id, span.from / FS_CHUNK_BYTES, WHOLE_CHUNK);
    const struct varve_query query = {
        .from_row = first.row,
        .one_row = true,
        .families = FAMILY_BIT(FAMILY_DATA),
        .from_qualifier = first.qualifier,
        .to_qualifier = data_column(&end_key, file.id, chunks_for(span.to), WHOLE_CHUNK).qualifier,
        .as_of = file.as_of};

    struct varve_scan *scan = NULL;
    struct varve_cell cell;
    struct stored_chunk chunk = {0};
    int rc = varve_scan_open(rows_table_of(rows, file.id), &query, &scan, err);
    while (rc == 0 && (rc = varve_scan_next(scan, &cell, err)) > 0) {
        uint64_t index;
        int page;
        rc = parse_cell(&cell, &index, &page, err);
        if (rc == 0 && index != chunk.layout.index) {
            rc = end_chunk(walker, &chunk, err);
            chunk = (struct stored_chunk){.layout.index = index};
        }
        if (rc == 0) add_cell(walker, &chunk, page, &cell);
    }
    if (rc == 0) rc = end_chunk(walker, &chunk, err);
    varve_scan_close(scan);
    return VV_MIN(rc, 0);
}

/* ---- Reading ---- */

struct reading {
    struct varve *db;
    struct span wanted;
    uint8_t *out;
    uint64_t done; /* `out` is right up to this offset in the file. */
};

static void zero(const struct reading *r, struct span span) {
    const struct span part = span_overlap(span, r->wanted);
    if (span_len(part)) memset(r->out + (part.from - r->wanted.from), 0, span_len(part));
}

static void read_bytes(void *context, uint64_t index, int number, const struct varve_cell *cell) {
    const struct reading *r = context;
    const struct span span = page_span(index, VV_MAX(number, 0));
    const struct span page = span_overlap(span, r->wanted);
    if (cell->is_blob || span_len(page) == 0) return;
    const vv_slice rest = slice_from(cell->value, page.from - span.from);
    const size_t len = VV_MIN(rest.len, span_len(page));
    uint8_t *const at = r->out + (page.from - r->wanted.from);
    if (len) memcpy(at, rest.ptr, len);
    memset(at + len, 0, span_len(page) - len);
}

/* Reads the blob only where no page cell overrides it, so that those pages stay readable if the
 * blob is damaged. */
static int read_blob(void *context, const struct stored_chunk *chunk, vv_error *err) {
    struct reading *const r = context;
    const uint64_t start = chunk_span(chunk->layout.index).from;
    zero(r, (struct span){r->done, start});
    r->done = chunk_span(chunk->layout.index).to;
    const page_set in_values = chunk->layout.overlaid | (chunk->blob.size ? 0 : chunk->layout.base);
    for (page_set rest = ALL_PAGES & ~in_values; rest;)
        zero(r, span_overlap(pages_take_run(&rest, chunk->layout.index),
                             (struct span){start + chunk->blob.size, r->done}));
    const struct span needed =
        span_overlap((struct span){start, start + chunk->blob.size}, r->wanted);
    for (page_set left = chunk->layout.base & ~chunk->layout.overlaid; left;) {
        const struct span run = span_overlap(pages_take_run(&left, chunk->layout.index), needed);
        if (span_len(run) &&
            varve_blob_read(r->db, &chunk->blob, (uint32_t)(run.from - start),
                            (uint32_t)span_len(run), r->out + (run.from - r->wanted.from), err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

int chunks_read(const struct rows *rows, struct fs_ref file, struct span wanted, uint8_t *out,
                vv_error *err) {
    struct reading reading = {.db = rows->db, .wanted = wanted, .done = wanted.from};
    reading.out = out;
    const int rc = walk(rows, file, wanted, &(struct walker){read_bytes, read_blob, &reading}, err);
    zero(&reading, (struct span){reading.done, wanted.to});
    return rc;
}

struct prefetching {
    struct varve *db;
    const _Atomic bool *stop;
};

static int prefetch_blob(void *context, const struct stored_chunk *chunk, vv_error *err) {
    const struct prefetching *const p = context;
    if (*p->stop) return 1;
    return chunk->blob.size ? system_tables_prefetch_blob(p->db, &chunk->blob, err) : 0;
}

void chunks_prefetch(const struct rows *rows, struct fs_ref file, struct span wanted,
                     const _Atomic bool *stop) {
    struct prefetching prefetching = {rows->db, stop};
    vv_error left_to_the_reader;
    (void)walk(rows, file, wanted, &(struct walker){NULL, prefetch_blob, &prefetching},
               &left_to_the_reader);
}

static int keep_layout(void *context, const struct stored_chunk *chunk, vv_error *err) {
    (void)err;
    *(struct chunk_layout *)context = chunk->layout;
    return 0;
}

int chunks_get_layout(const struct rows *rows, uint64_t id, uint64_t index,
                      struct chunk_layout *out, vv_error *err) {
    *out = (struct chunk_layout){.index = index};
    const struct walker walker = {.on_chunk = keep_layout, .context = out};
    return walk(rows, fs_live(id), chunk_span(index), &walker, err);
}

struct seeking {
    enum fs_seek_goal goal;
    uint64_t at; /* Nothing before it is what is sought. */
    bool has_found;
};

static int seek_in_chunk(void *context, const struct stored_chunk *chunk, vv_error *err) {
    (void)err;
    struct seeking *const s = context;
    const struct span whole = chunk_span(chunk->layout.index);
    if (s->goal == FS_SEEK_HOLE && s->at < whole.from) return 1;
    s->at = VV_MAX(s->at, whole.from);
    const page_set data = chunk->layout.base | chunk->layout.overlaid;
    page_set sought = (s->goal == FS_SEEK_DATA ? data : ~data) &
                      pages_touched(s->at - whole.from, FS_CHUNK_BYTES);
    s->has_found = sought != 0;
    const uint64_t next = sought ? pages_take_run(&sought, chunk->layout.index).from : whole.to;
    s->at = VV_MAX(s->at, next);
    return s->has_found;
}

int chunks_seek(const struct rows *rows, struct fs_ref file, struct span span,
                enum fs_seek_goal goal, uint64_t *out, vv_error *err) {
    struct seeking s = {.goal = goal, .at = span.from};
    const int rc =
        walk(rows, file, span, &(struct walker){.on_chunk = seek_in_chunk, .context = &s}, err);
    *out = s.has_found || goal == FS_SEEK_HOLE ? VV_MIN(s.at, span.to) : span.to;
    return rc;
}

/* ---- Writing ---- */

static struct varve_table *table_of(const struct chunk_writer *w) {
    return rows_table_of(w->rows, w->id);
}

void chunks_empty_queue(const struct chunk_writer *w) {
    system_tables_put_blobs(w->batch, table_of(w), w->queue->puts, w->queue->count);
    w->queue->count = 0;
}

static void enqueue(const struct chunk_writer *w, uint64_t index, vv_slice bytes) {
    struct blob_queue *const q = w->queue;
    q->puts[q->count] =
        (struct blob_put){data_column(&q->keys[q->count], w->id, index, WHOLE_CHUNK), bytes};
    if (++q->count == VV_COUNT(q->puts)) chunks_empty_queue(w);
}

static void put_cell(const struct chunk_writer *w, uint64_t index, int page, struct span span,
                     const uint8_t *chunk_bytes) {
    struct data_key key;
    const struct varve_column column = data_column(&key, w->id, index, page);
    const vv_slice bytes = slice_of(chunk_bytes + span.from % FS_CHUNK_BYTES,
                                    span_len(span_overlap(span, (struct span){0, w->size})));
    VV_ASSERT(bytes.len > 0);
    if (bytes.len <= FS_PAGE_BYTES)
        varve_put(w->batch, table_of(w), &column, VARVE_AUTO_VERSION, bytes);
    else if (w->queue)
        enqueue(w, index, bytes);
    else
        varve_put_blob(w->batch, table_of(w), &column, VARVE_AUTO_VERSION, bytes);
}

static void delete_cell(const struct chunk_writer *w, uint64_t index, int page) {
    struct data_key key;
    const struct varve_column column = data_column(&key, w->id, index, page);
    varve_delete_column(w->batch, table_of(w), &column);
}

void chunks_put_pages(const struct chunk_writer *w, uint64_t index, page_set pages,
                      const uint8_t *bytes) {
    for (int page = 0; page < CHUNK_PAGES; page++)
        if (pages >> page & 1) put_cell(w, index, page, page_span(index, page), bytes);
}

void chunks_put_reference(const struct chunk_writer *w, uint64_t index,
                          const struct varve_blob *blob) {
    struct data_key key;
    const struct varve_column column = data_column(&key, w->id, index, WHOLE_CHUNK);
    varve_put_reference(w->batch, table_of(w), &column, VARVE_AUTO_VERSION, blob);
}

void chunks_rewrite(const struct chunk_writer *w, const struct chunk_layout *old, page_set pages,
                    const uint8_t *bytes) {
    if (pages & 1)
        put_cell(w, old->index, WHOLE_CHUNK, pages_take_run(&pages, old->index), bytes);
    else if (old->base)
        delete_cell(w, old->index, WHOLE_CHUNK);
    for (int page = 0; page < CHUNK_PAGES; page++)
        if ((old->overlaid & ~pages) >> page & 1) delete_cell(w, old->index, page);
    chunks_put_pages(w, old->index, pages, bytes);
}

/* ---- Punching ---- */

struct page_counter {
    const struct chunk_writer *deleter; /* If the chunks are to be deleted as well. */
    uint64_t pages;
};

static int count_chunk(void *context, const struct stored_chunk *chunk, vv_error *err) {
    (void)err;
    struct page_counter *counter = context;
    counter->pages += pages_count(chunk->layout.base | chunk->layout.overlaid);
    if (counter->deleter) chunks_rewrite(counter->deleter, &chunk->layout, 0, NULL);
    return 0;
}

/* Subtracts from *pages those of the chunks that are being deleted. It counts whichever are fewer,
 * the deleted chunks or the kept ones, and neither for a file without holes. */
static int count_out(const struct chunk_writer *w, const struct fs_attr *before,
                     struct span deleted, uint64_t *pages, vv_error *err) {
    if (before->pages == pages_for(before->size)) {
        *pages -= pages_for(VV_MIN(deleted.to, before->size) - deleted.from);
        return 0;
    }
    const struct span kept = {0, deleted.from};
    const bool counts_kept = deleted.to >= before->size && kept.to < deleted.to - deleted.from;
    struct page_counter counter = {0};
    const struct walker walker = {.on_chunk = count_chunk, .context = &counter};
    if (walk(w->rows, fs_live(w->id), counts_kept ? kept : deleted, &walker, err) < 0)
        return vv_error_code(err);
    *pages -= counts_kept ? before->pages - counter.pages : counter.pages;
    return 0;
}

static int delete_chunks(const struct chunk_writer *w, const struct fs_attr *before, uint64_t first,
                         uint64_t end, uint64_t *pages, vv_error *err) {
    const struct span deleted = {chunk_span(first).from, chunk_span(end).from};
    if (end - first <= MAX_CHUNKS_DELETED_SINGLY) {
        struct page_counter counter = {.deleter = w};
        const struct walker walker = {.on_chunk = count_chunk, .context = &counter};
        const int rc = walk(w->rows, fs_live(w->id), deleted, &walker, err);
        *pages -= counter.pages;
        return rc;
    }
    const uint64_t pages_before = *pages;
    if (count_out(w, before, deleted, pages, err) < 0) return vv_error_code(err);
    if (*pages == pages_before) return 0;
    struct data_key first_key;
    struct data_key end_key;
    const struct varve_column column = data_column(&first_key, w->id, first, WHOLE_CHUNK);
    varve_delete_columns(w->batch, table_of(w), &column,
                         data_column(&end_key, w->id, end, WHOLE_CHUNK).qualifier);
    return 0;
}

/* Punches the part of `span` that lies in one chunk, and takes what that loses off *pages. */
static int punch_chunk(const struct chunk_writer *w, uint64_t index, struct span span,
                       uint64_t *pages, vv_error *err) {
    const struct span whole = chunk_span(index);
    const struct span part = span_within_chunk(span, index);
    struct chunk_layout layout;
    if (chunks_get_layout(w->rows, w->id, index, &layout, err) < 0) return vv_error_code(err);
    const page_set before = layout.base | layout.overlaid;
    if (!(before & pages_touched(part.from, part.to))) return 0;

    uint8_t *const bytes = calloc(1, FS_CHUNK_BYTES);
    if (!bytes) return vv_fail_memory(err);
    const struct span head = {whole.from, whole.from + part.from};
    const struct span tail = {whole.from + part.to, whole.to};
    int rc = chunks_read(w->rows, fs_live(w->id), head, bytes, err);
    if (rc == 0) rc = chunks_read(w->rows, fs_live(w->id), tail, bytes + part.to, err);
    if (rc == 0) {
        const page_set after =
            before & (pages_touched(0, part.from) | pages_touched(part.to, FS_CHUNK_BYTES));
        chunks_rewrite(w, &layout, after, bytes);
        *pages -= pages_count(before & ~after);
    }
    free(bytes);
    return rc;
}

int chunks_punch(const struct chunk_writer *w, const struct fs_attr *before, struct span span,
                 uint64_t *pages, vv_error *err) {
    *pages = before->pages;
    if (before->pages == 0 || span.from >= VV_MIN(span.to, before->size)) return 0;
    if (span.to > before->size) span.to = chunks_for(before->size) * FS_CHUNK_BYTES;

    const uint64_t first = chunks_for(span.from);
    const uint64_t end = span.to / FS_CHUNK_BYTES;
    int rc = first < end ? delete_chunks(w, before, first, end, pages, err) : 0;
    if (rc == 0 && span.from % FS_CHUNK_BYTES) rc = punch_chunk(w, first - 1, span, pages, err);
    if (rc == 0 && span.to % FS_CHUNK_BYTES && first <= end)
        rc = punch_chunk(w, end, span, pages, err);
    return rc;
}

/* ---- Sharing ---- */

struct sharing {
    struct page_counter counter; /* First, so that it can be count_chunk's context too. */
    const struct chunk_writer *writer;
    uint64_t shift; /* From source to target chunk index, modulo 2^64. */
};

/* Garbage collection cannot take the blob before the batch is committed: a source of the past is
 * pinned by the open scan, and one of the present is locked. */
static void share_cell(void *context, uint64_t index, int page, const struct varve_cell *cell) {
    const struct sharing *const s = context;
    const struct chunk_writer *const w = s->writer;
    struct data_key key;
    const struct varve_column column = data_column(&key, w->id, index + s->shift, page);
    rows_put_copy(w->batch, table_of(w), &column, cell);
}

int chunks_share(const struct chunk_writer *w, uint64_t first, const struct rows *source_rows,
                 struct fs_ref source, struct span span, uint64_t *pages, vv_error *err) {
    struct sharing sharing = {.writer = w, .shift = first - span.from / FS_CHUNK_BYTES};
    const int rc =
        walk(source_rows, source, span, &(struct walker){share_cell, count_chunk, &sharing}, err);
    *pages += sharing.counter.pages;
    return rc;
}
