/* The sorted files of one family in one region. Start it zeroed. It holds its files. */
#ifndef VARVE_REGION_COMPACTION_FAMILY_STORE_H
#define VARVE_REGION_COMPACTION_FAMILY_STORE_H

#include "region/compaction/rewrite.h"

struct run {
    struct sorted_file *file;
    uint64_t bytes; /* This region's part of the file; never 0. */
};

typedef VEC(struct run) run_list;

struct store {
    run_list live; /* Oldest first. Their commit times do not overlap. */
    run_list history;
    int64_t history_ends; /* No read from this time on needs any history file. */
};

/* Some neighbours in one of a store's two lists. */
struct run_window {
    bool in_history;
    size_t first;
    size_t count;
};

static inline const run_list *store_runs(const struct store *s, bool in_history) {
    return in_history ? &s->history : &s->live;
}

void store_free(struct store *s);

/* Adds the file at the end of the list where it belongs. False if there is no memory. */
bool store_add(struct store *s, struct sorted_file *file, uint64_t bytes);

/* Fills an empty store with the runs of `from`, with `files` in place of the window's. */
bool store_replace(struct store *s, const struct store *from, struct run_window window,
                   const struct rewritten *files);

uint64_t run_list_bytes(const run_list *runs);

/* Adds to a merge each file that can have cells in scope, at most store_file_count of them. */
void store_add_sources(const struct store *s, struct iter *merge, vv_slice from_row,
                       const struct iter_scope *scope);
size_t store_file_count(const struct store *s, const struct iter_scope *scope);

/* Raises *row to the last that those files have before the scope's end. */
int store_find_last_row(const struct store *s, vv_slice from_row, const struct iter_scope *scope,
                        struct buf *row, vv_error *err);

#endif
