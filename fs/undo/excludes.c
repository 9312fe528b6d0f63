#include "fs/undo/excludes.h"

#include "fs/undo/walk.h"

struct search {
    struct excludes *excludes;
    const struct rows *rows;
    int64_t as_of;
    struct walk walk;
};

static int search_entry(void *context, const struct fs_entry *entry, vv_error *err) {
    struct search *const s = context;
    if (walk_down(&s->walk, entry->name, err) < 0) return vv_error_code(err);
    bool goes_below = false;
    for (size_t i = 0; i < s->excludes->globs.len; i++) {
        struct exclude *const glob = &s->excludes->globs.at[i];
        const enum exclude_match match =
            glob->is_found ? MATCH_NONE : exclude_compare(glob, walk_path(&s->walk));
        glob->is_found |= match == MATCH_HERE;
        goes_below |= match == MATCH_MAYBE_BELOW;
    }
    const struct fs_ref below = {entry->id, s->as_of};
    const int rc = goes_below && S_ISDIR(entry->type)
                       ? rows_walk_entries(s->rows, below, search_entry, s, err)
                       : 0;
    walk_up(&s->walk);
    return rc;
}

int excludes_find(struct excludes *e, const struct rows *rows, struct fs_ref dir, vv_error *err) {
    struct search s = {.excludes = e, .rows = rows, .as_of = dir.as_of};
    const int rc = rows_walk_entries(rows, dir, search_entry, &s, err);
    buf_free(&s.walk.path);
    return rc;
}
