#include "fs/undo/excludes.h"

#include <fnmatch.h>

#include "fs/history/paths.h"
#include "fs/undo/walk.h"

/* A shell's completion leaves a slash after a directory's name, and that anchors nothing. */
static int add(struct excludes *e, const char *glob, vv_error *err) {
    size_t len = strlen(glob);
    while (len > 0 && glob[len - 1] == '/') len--;
    struct exclude added = {.names = malloc(len + 1), .is_anchored = memchr(glob, '/', len)};
    if (!added.names) return vv_fail_memory(err);
    char *end = added.names;
    for (size_t at = 0, size; at < len; at += size + 1) {
        size = strcspn(glob + at, "/");
        if (size == 0 || (size == 1 && glob[at] == '.')) continue;
        end = mempcpy(end, glob + at, size);
        *end++ = '\0';
        added.name_count++;
    }
    if (VEC_PUSH(&e->globs, added)) return 0;
    free(added.names);
    return vv_fail_memory(err);
}

int excludes_add(struct excludes *e, const char *const *globs, size_t count, vv_error *err) {
    for (size_t i = 0; i < count; i++)
        if (add(e, globs[i], err) < 0) return vv_error_code(err);
    return 0;
}

void excludes_free(struct excludes *e) {
    for (size_t i = 0; i < e->globs.len; i++) free(e->globs.at[i].names);
    VEC_FREE(&e->globs);
}

enum match {
    MATCH_NONE,
    MATCH_MAYBE_BELOW,
    MATCH_HERE,
};

static bool matches_name(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

static enum match compare(const struct exclude *glob, const char *path) {
    if (glob->name_count == 0) return MATCH_NONE;
    const char *wanted = glob->names;
    if (!glob->is_anchored) {
        const char *const slash = strrchr(path, '/');
        return matches_name(wanted, slash ? slash + 1 : path) ? MATCH_HERE : MATCH_MAYBE_BELOW;
    }
    for (unsigned i = 0; i < glob->name_count; i++, wanted += strlen(wanted) + 1) {
        if (!*path) return MATCH_MAYBE_BELOW;
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        if (!matches_name(wanted, name)) return MATCH_NONE;
    }
    return *path ? MATCH_NONE : MATCH_HERE;
}

bool excludes_match(const struct excludes *e, const char *path) {
    for (size_t i = 0; i < e->globs.len; i++)
        if (compare(&e->globs.at[i], path) == MATCH_HERE) return true;
    return false;
}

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
        const enum match match = glob->is_found ? MATCH_NONE : compare(glob, walk_path(&s->walk));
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
