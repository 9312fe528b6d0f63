/* A file's content as it is stored. A chunk has at most one cell for its first pages, and page
 * cells that overlay that or lie beyond it. A cell may be short: the rest of its last page is
 * zeros. No cell covers a hole, or holds bytes beyond the file's size. */
#ifndef VARVE_FS_CORE_CHUNKS_H
#define VARVE_FS_CORE_CHUNKS_H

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

/* Removes the first run of neighbours from a set that is not empty, and returns its bytes in the
 * file. */
struct span pages_take_run(page_set *pages, uint64_t index);

/* Which cells a chunk has. */
struct chunk_layout {
    uint64_t index;
    page_set base;          /* What the chunk's own cell covers. */
    page_set overlaid;      /* Page cells. */
    int64_t base_committed; /* 0 if it has no cell of its own. */
};

struct data_key {
    uint8_t row[sizeof(uint64_t)];
    uint8_t qualifier[sizeof(uint64_t) + 1];
};

/* Blobs that wait to be put together, which is faster. It borrows their bytes. */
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
    bool is_base; /* The chunk's own cell, and no page cell. */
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

/* In both, `bytes` is the whole chunk, of which only `pages` need be valid. */
void chunks_put_pages(const struct chunk_writer *w, uint64_t index, page_set pages,
                      const uint8_t *bytes);

/* Makes a blob that is stored, or known to be lost, the chunk's own cell. */
void chunks_put_reference(const struct chunk_writer *w, uint64_t index,
                          const struct varve_blob *blob);

/* Replaces the cells that `old` lists with as few as will hold `pages`. */
void chunks_rewrite(const struct chunk_writer *w, const struct chunk_layout *old, page_set pages,
                    const uint8_t *bytes);

/* Makes `span` zeros, and the pages wholly in it a hole, in a file that is stored as `before` says.
 * A span that passes the file's end takes the last page too. Gives the number of pages left. */
int chunks_punch(const struct chunk_writer *w, const struct fs_attr *before, struct span span,
                 uint64_t *pages, vv_error *err);

/* Puts the cells of the source's chunks that `span` touches, from chunk `first` on, where the file
 * has none. Adds their pages to *pages. */
int chunks_share(const struct chunk_writer *w, uint64_t first, struct fs_ref source,
                 struct span span, uint64_t *pages, vv_error *err);

/* Gives the first offset in `span` that is such, or else the span's end. */
int chunks_seek(const struct rows *rows, struct fs_ref file, struct span span,
                enum fs_seek_goal goal, uint64_t *out, vv_error *err);

#endif
