#include "fs/history/exclude_globs.h"

#include <fnmatch.h>

#include "fs/history/paths.h"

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

static bool matches_name(const char *glob, const char *name) {
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

enum exclude_match exclude_compare(const struct exclude *glob, const char *path) {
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
        if (exclude_compare(&e->globs.at[i], path) == MATCH_HERE) return true;
    return false;
}

static bool covers(const struct exclude *glob, const char *path) {
    const char *wanted = glob->names;
    for (unsigned matched = 0; *path && glob->name_count > 0;) {
        char name[FS_MAX_NAME + 1];
        path = fs_path_take_name(path, name);
        if (matches_name(wanted, name)) {
            if (++matched == glob->name_count) return true;
            wanted += strlen(wanted) + 1;
        } else if (glob->is_anchored) {
            break;
        }
    }
    return false;
}

bool excludes_hide(const struct excludes *e, const char *top, const char *path) {
    if (!fs_path_is_within(path, top)) return true;
    const char *const below = path + strlen(top);
    for (size_t i = 0; e && i < e->globs.len; i++)
        if (covers(&e->globs.at[i], below + (*below == '/'))) return true;
    return false;
}
