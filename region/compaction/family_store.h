/* A family store, which is HBase's Store: the sorted files of one family in one region. Each file
 * is a sorted run. Start it zeroed. It holds a reference to each file. */
#pragma once

#include "region/compaction/rewrite.h"

struct run {
    struct sorted_file *file;
    uint64_t bytes; /* This region's part of the file; never 0. */
};

typedef VEC(struct run) run_list;

struct family_store {
    run_list live; /* Oldest first. Their commit times do not overlap. */
    run_list history;
    int64_t history_ends; /* No read from this time on needs any history file. */
};

/* Some adjacent runs in one of a family store's two lists. */
struct run_window {
    bool in_history;
    size_t first;
    size_t count;
};

static inline const run_list *family_store_runs(const struct family_store *s, bool in_history) {
    return in_history ? &s->history : &s->live;
}

void family_store_free(struct family_store *s);

/* Adds the file at the end of the list where it belongs. False if there is no memory. */
bool family_store_add(struct family_store *s, struct sorted_file *file, uint64_t bytes);

/* Fills an empty family store with the runs of `from`, with `files` in place of the window's. */
bool family_store_replace(struct family_store *s, const struct family_store *from,
                          struct run_window window, const struct rewritten *files);

uint64_t run_list_bytes(const run_list *runs);
void run_list_remove(run_list *runs, size_t index); /* Releases its file. */

/* Adds to a merge each file that can have cells in scope, at most family_store_file_count of
 * them. */
void family_store_add_sources(const struct family_store *s, struct iter *merge, vv_slice from_row,
                              const struct iter_scope *scope);
size_t family_store_file_count(const struct family_store *s, const struct iter_scope *scope);

/* As sorted_file_find_last_row, for all those files and up to the scope's end. */
int family_store_find_last_row(const struct family_store *s, vv_slice from_row,
                               const struct iter_scope *scope, struct buf *row, vv_error *err);
