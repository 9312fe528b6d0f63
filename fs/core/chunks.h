/* A file's content as it is stored: in chunks of 64 KiB, each of 16 pages.
 *
 * A chunk has at most one base cell, which holds its first pages and usually names a blob. It may
 * also have page cells, each with one page, which override the base cell or lie beyond it. A cell
 * may be short, and then the rest of its last page is zeros. No cell covers a hole, or holds bytes
 * beyond the file's size. */
#pragma once

#include "base/thread_pool.h"
#include "fs/core/rows.h"
#include "table/system_tables.h"

enum {
    CHUNK_PAGES = FS_CHUNK_BYTES / FS_PAGE_BYTES
};

/* Bit N stands for page N of a chunk. */
typedef uint32_t page_set;

#define ALL_PAGES ((page_set)((1U << CHUNK_PAGES) - 1))

static inline uint64_t pages_for(uint64_t bytes) {
    return (bytes + FS_PAGE_BYTES - 1) / FS_PAGE_BYTES;
}

static inline uint64_t chunks_for(uint64_t bytes) {
    return (bytes + FS_CHUNK_BYTES - 1) / FS_CHUNK_BYTES;
}

/* The pages that bytes `from` to `to` of a chunk touch. */
static inline page_set pages_touched(size_t from, size_t to) {
    return (1U << pages_for(to)) - (1U << from / FS_PAGE_BYTES);
}

static inline unsigned pages_count(page_set pages) {
    return (unsigned)__builtin_popcount(pages);
}

/* How many pages come before the first that is missing. */
static inline unsigned pages_leading(page_set pages) {
    return (unsigned)__builtin_ctz(~pages);
}

/* Bytes `from` to `to` of a chunk or a file. */
struct span {
    uint64_t from;
    uint64_t to;
};

static inline struct span span_overlap(struct span a, struct span b) {
    const uint64_t from = VV_MAX(a.from, b.from);
    const uint64_t to = VV_MIN(a.to, b.to);
    return (struct span){from, VV_MAX(from, to)};
}

static inline size_t span_len(struct span s) {
    return (size_t)(s.to - s.from);
}

static inline struct span chunk_span(uint64_t index) {
    return (struct span){index * FS_CHUNK_BYTES, (index + 1) * FS_CHUNK_BYTES};
}

/* The part of `span` that lies in a chunk, counted from the chunk's start. */
static inline struct span span_within_chunk(struct span span, uint64_t index) {
    const struct span whole = chunk_span(index);
    const struct span part = span_overlap(span, whole);
    return (struct span){part.from - whole.from, part.to - whole.from};
}

/* Removes the first run of consecutive pages from a set that is not empty. Returns the bytes of the
 * file that they cover, given the chunk's index. */
struct span pages_take_run(page_set *pages, uint64_t index);

/* Which cells a chunk has. */
struct chunk_layout {
    uint64_t index;
    page_set base;          /* What the base cell covers. */
    page_set overlaid;      /* Page cells. */
    int64_t base_committed; /* 0 if there is no base cell. */
};

struct data_key {
    uint8_t row[sizeof(uint64_t)];
    uint8_t qualifier[sizeof(uint64_t) + 1];
};

/* Collects blobs so that they can be hashed and compressed in parallel. It borrows their bytes
 * until chunks_empty_queue. */
struct blob_queue {
    size_t count;
    struct data_key keys[THREAD_POOL_MAX_ITEMS];
    struct blob_put puts[THREAD_POOL_MAX_ITEMS];
};

/* One file's content, to be changed by a batch. */
struct chunk_writer {
    const struct rows *rows;
    struct varve_batch *batch;
    uint64_t id;
    uint64_t size;            /* Nothing beyond it is put. */
    struct blob_queue *queue; /* May be NULL. */
};

void chunks_empty_queue(const struct chunk_writer *w);

/* Which chunk a cell of FAMILY_DATA belongs to. */
int chunks_index_of(const struct varve_cell *cell, uint64_t *index, vv_error *err);

struct chunk_cell {
    uint64_t index;
    bool is_base; /* Otherwise it is a page cell. */
    page_set pages;
    uint64_t end; /* The offset in the file after its last byte. */
};

int chunks_decode(const struct varve_cell *cell, struct chunk_cell *out, vv_error *err);

/* Fills `out` with those bytes of the file, and with zeros where nothing is stored. */
int chunks_read(const struct rows *rows, struct fs_ref file, struct span wanted, uint8_t *out,
                vv_error *err);

/* Brings the blobs of that part of the file into the cache, until *stop is true or one fails. */
void chunks_prefetch(const struct rows *rows, struct fs_ref file, struct span wanted,
                     const _Atomic bool *stop);

int chunks_get_layout(const struct rows *rows, uint64_t id, uint64_t index,
                      struct chunk_layout *out, vv_error *err);

/* Stores each of `pages` as a page cell. Here and in chunks_rewrite, `bytes` is the whole chunk, of
 * which only `pages` need be valid. */
void chunks_put_pages(const struct chunk_writer *w, uint64_t index, page_set pages,
                      const uint8_t *bytes);

/* Makes the base cell name a blob that is already stored, or known to be lost. */
void chunks_put_reference(const struct chunk_writer *w, uint64_t index,
                          const struct varve_blob *blob);

/* Replaces the cells that `old` lists with as few as will hold `pages`. */
void chunks_rewrite(const struct chunk_writer *w, const struct chunk_layout *old, page_set pages,
                    const uint8_t *bytes);

/* Makes `span` read as zeros, and turns the pages that lie wholly in it into a hole. `before` has
 * the file's stored attributes. A span that passes the file's end takes the last page too. Sets
 * *pages to the number of pages that the file has left. */
int chunks_punch(const struct chunk_writer *w, const struct fs_attr *before, struct span span,
                 uint64_t *pages, vv_error *err);

/* Copies the cells of the source's chunks that `span` touches, without copying their blobs. They go
 * to this file's chunks from `first` on, which must have no cells. Adds their pages to *pages. */
int chunks_share(const struct chunk_writer *w, uint64_t first, const struct rows *source_rows,
                 struct fs_ref source, struct span span, uint64_t *pages, vv_error *err);

/* Gives the first offset in `span` that is data or hole, as `goal` asks, or else the span's end. */
int chunks_seek(const struct rows *rows, struct fs_ref file, struct span span,
                enum fs_seek_goal goal, uint64_t *out, vv_error *err);
