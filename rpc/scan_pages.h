/* Both ends of a scan that is sent in pages. Between two pages the server keeps only the pin on its
 * time: an open scan would hold on to memstores and files for as long as the client liked. */
#pragma once

#include "rpc/cell_block.h"

/* ---- The server's end ---- */

/* Start it zeroed, and free it whatever the outcome. */
struct page {
    struct buf cells;
    bool has_bookmark;       /* If not, the scan has ended. */
    Wire__Bookmark bookmark; /* Borrows the next two. */
    struct buf row;
    struct buf qualifier;
};

void page_free(struct page *page);

/* Reads about `wanted_bytes` of the query's cells, starting at `from` unless that is NULL. After a
 * failure the page has the cells before it. The time must be pinned, and not VARVE_PRESENT. */
int page_read(struct varve_table *table, const struct varve_query *query,
              const Wire__Bookmark *from, size_t wanted_bytes, struct page *out, vv_error *err);

/* The same for a client's call. */
int page_answer(struct varve_table *table, const Wire__Scan *scan, struct page *out, vv_error *err);

/* ---- The client's end ---- */

/* Start it zeroed, and free it whatever the outcome. */
struct page_reader {
    Wire__Query *query;
    uint32_t page_bytes;  /* What to ask for next. */
    Wire__Answer *answer; /* The current page. NULL before the first, or if none came. */
    struct cursor cells;
    vv_error failure; /* Comes after the page's cells. Its code is 0 until there is one. */
};

int page_reader_start(struct page_reader *r, const struct varve_query *query,
                      vv_error *err); /* Copies it. */
void page_reader_free(struct page_reader *r);

/* Where the next page starts. NULL before the first page, and after the last. */
static inline Wire__Bookmark *page_reader_bookmark(const struct page_reader *r) {
    return r->answer && !r->failure.code ? r->answer->bookmark : NULL;
}

/* Takes over the answer to a Scan, in place of the last one. Either argument may be NULL. */
void page_reader_accept(struct page_reader *r, Wire__Answer *answer, const vv_error *failure);

/* After the first page: the failure that varve_scan_open is to report, or 0. */
int page_reader_check_opened(const struct page_reader *r, vv_error *err);

/* Returns 1 and the page's next cell; or, when it has no more, its failure or 0. */
int page_reader_next(struct page_reader *r, struct varve_cell *cell, vv_error *err);
