#include "region/compaction/family_store.h"

#include "region/cell/iter.h"
#include "region/sstable/sorted_file.h"

static void free_runs(run_list *runs) {
    for (size_t i = 0; i < runs->len; i++) sorted_file_release(runs->at[i].file);
    VEC_FREE(runs);
}

void family_store_free(struct family_store *s) {
    free_runs(&s->live);
    free_runs(&s->history);
}

bool family_store_add(struct family_store *s, struct sorted_file *file, uint64_t bytes) {
    const struct sorted_summary *summary = sorted_file_summary(file);
    run_list *runs = summary->origin.is_history ? &s->history : &s->live;
    const struct run run = {file, VV_MAX(bytes, 1)};
    if (!VEC_PUSH(runs, run)) return false;
    (void)sorted_file_hold(file);
    if (summary->origin.is_history)
        s->history_ends = VV_MAX(s->history_ends, summary->latest_death);
    return true;
}

static bool add_runs(struct family_store *s, const run_list *runs, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        if (!family_store_add(s, runs->at[i].file, runs->at[i].bytes)) return false;
    return true;
}

static bool add_replacing(struct family_store *s, const run_list *runs, size_t first, size_t count,
                          struct sorted_file *file) {
    return add_runs(s, runs, 0, first) &&
           (!file || family_store_add(s, file, sorted_file_summary(file)->bytes)) &&
           add_runs(s, runs, first + count, runs->len);
}

bool family_store_replace(struct family_store *s, const struct family_store *from,
                          struct run_window window, const struct rewritten *files) {
    if (window.in_history)
        return add_replacing(s, &from->live, from->live.len, 0, files->live) &&
               add_replacing(s, &from->history, window.first, window.count, files->history);
    return add_replacing(s, &from->live, window.first, window.count, files->live) &&
           add_replacing(s, &from->history, from->history.len, 0, files->history);
}

uint64_t run_list_bytes(const run_list *runs) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < runs->len; i++) bytes += runs->at[i].bytes;
    return bytes;
}

void run_list_remove(run_list *runs, size_t index) {
    sorted_file_release(runs->at[index].file);
    memmove(&runs->at[index], &runs->at[index + 1], (--runs->len - index) * sizeof *runs->at);
}

static bool is_in_scope(const struct sorted_file *file, vv_slice from_row,
                        const struct iter_scope *scope) {
    if (scope->one_row && sorted_file_lacks_row(file, scope->row_hash)) return false;
    const struct sorted_summary *summary = sorted_file_summary(file);
    const struct life_bounds lives = {
        summary->earliest_birth, summary->origin.through,
        summary->origin.is_history ? summary->earliest_birth : CELL_ALIVE, summary->latest_death};
    return scope_has_time(scope, lives) && sorted_file_overlaps(file, from_row, scope->end_row);
}

static void add_sources(const run_list *runs, struct iter *merge, vv_slice from_row,
                        const struct iter_scope *scope) {
    for (size_t i = 0; i < runs->len; i++)
        if (is_in_scope(runs->at[i].file, from_row, scope))
            merge_iter_add(merge, sorted_iter(runs->at[i].file, scope));
}

static bool needs_history(const struct family_store *s, const struct iter_scope *scope) {
    return scope->times != ITER_AT || scope->as_of < s->history_ends;
}

void family_store_add_sources(const struct family_store *s, struct iter *merge, vv_slice from_row,
                              const struct iter_scope *scope) {
    add_sources(&s->live, merge, from_row, scope);
    if (needs_history(s, scope)) add_sources(&s->history, merge, from_row, scope);
}

size_t family_store_file_count(const struct family_store *s, const struct iter_scope *scope) {
    return s->live.len + (needs_history(s, scope) ? s->history.len : 0);
}

int family_store_find_last_row(const struct family_store *s, vv_slice from_row,
                               const struct iter_scope *scope, struct buf *row, vv_error *err) {
    for (int in_history = 0; in_history <= needs_history(s, scope); in_history++) {
        const run_list *const runs = family_store_runs(s, in_history);
        for (size_t i = 0; i < runs->len; i++)
            if (is_in_scope(runs->at[i].file, from_row, scope) &&
                sorted_file_find_last_row(runs->at[i].file, scope->end_row, row, err) < 0)
                return vv_error_code(err);
    }
    return buf_check(row, err);
}
