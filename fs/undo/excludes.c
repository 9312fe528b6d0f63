#include "fs/undo/excludes.h"

#include "base/cancel.h"
#include "fs/core/tree_walk.h"
#include "fs/undo/walk.h"

struct search {
    struct excludes *excludes;
    const struct user_rights *user;
    int64_t as_of;
    struct walk walk;
};

static int may_list(const struct search *s, uint64_t dir, vv_error *err) {
    const struct inode_version version = {{.id = dir, .mode = S_IFDIR}, s->as_of};
    return user_may_copy(s->user, &version, err);
}

bool excludes_mark(struct excludes *e, const char *path) {
    bool goes_below = false;
    for (size_t i = 0; i < e->globs.len; i++) {
        struct exclude *const glob = &e->globs.at[i];
        const enum exclude_match match = glob->is_found ? MATCH_NONE : exclude_compare(glob, path);
        glob->is_found |= match == MATCH_HERE;
        goes_below |= match == MATCH_MAYBE_BELOW;
    }
    return goes_below;
}

static int search_entry(void *context, const struct tree_position *at, vv_error *err) {
    struct search *const s = context;
    if (cancel_check(err) < 0 || walk_down(&s->walk, at->entry->name, err) < 0)
        return vv_error_code(err);
    const int rc = excludes_mark(s->excludes, walk_path(&s->walk)) && S_ISDIR(at->entry->type)
                       ? may_list(s, at->entry->id, err)
                       : 0;
    if (rc <= 0) walk_up(&s->walk);
    return rc;
}

static int leave_directory(void *context, const struct tree_position *at, vv_error *err) {
    (void)at, (void)err;
    walk_up(&((struct search *)context)->walk);
    return 0;
}

int excludes_find(struct excludes *e, const struct rows *rows, const struct user_rights *user,
                  const struct inode_version *top, const char *path, vv_error *err) {
    static const struct tree_visitor searching = {search_entry, leave_directory, 0};
    struct search s = {.excludes = e, .user = user, .as_of = top->as_of};
    int rc = *path ? walk_down(&s.walk, path, err) : 0;
    if (rc == 0 && (!*path || excludes_mark(e, path)) && S_ISDIR(top->attr.mode))
        rc = may_list(&s, top->attr.id, err);
    if (rc > 0)
        rc = tree_walk(rows, (struct fs_ref){top->attr.id, top->as_of}, NULL, &searching, &s, err);
    buf_free(&s.walk.path);
    return rc;
}

const char *excludes_unmatched(const struct excludes *e, const char *const *texts) {
    for (size_t i = 0; i < e->globs.len;) {
        const char *const text = texts[i];
        bool is_found = false;
        for (; i < e->globs.len && strcmp(texts[i], text) == 0; i++)
            is_found |= e->globs.at[i].is_found;
        /* A lone star cannot be mistyped. It matches nothing only in an empty directory. */
        if (!is_found && strcmp(text, "*") != 0) return text;
    }
    return NULL;
}
