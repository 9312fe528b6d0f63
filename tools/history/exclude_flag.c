#include "tools/history/exclude_flag.h"

#include "fs/history/paths.h"

const struct flag exclude_flag = {"exclude", 0, "GLOB", "leave out what matches; may be repeated"};

static int add_glob(struct exclude_list *list, const char *text, const char *prefix,
                    const char *rest, vv_error *err) {
    char *glob = NULL;
    if (asprintf(&glob, "%s%s", prefix, rest) < 0) return vv_fail_memory(err);
    for (size_t i = 0; i < list->globs.len; i++) {
        if (list->texts.at[i] != text || strcmp(list->globs.at[i], glob) != 0) continue;
        free(glob);
        return 0;
    }
    if (VEC_PUSH(&list->texts, wire_string(text)) && VEC_PUSH(&list->globs, glob)) return 0;
    free(glob);
    return vv_fail_memory(err);
}

static int add_glob_if_below(struct exclude_list *list, const char *text,
                             const struct user_path *named, const struct user_path *top,
                             vv_error *err) {
    const char *const rest = named->path + strlen(top->path);
    if (!target_is_same_tree(&named->target, &top->target) ||
        !fs_path_is_within(named->path, top->path) || !*rest)
        return 0;
    return add_glob(list, text, "/", rest + (*rest == '/'), err);
}

/* A pattern with a slash is relative to PATH, but the user may have meant it relative to the
 * working directory. Both are excluded, since excluding too much loses nothing. */
static int add_exclude(struct exclude_list *list, const char *text, const struct user_path *top,
                       const struct user_path *other_top, vv_error *err) {
    char path[PATH_MAX];
    size_t len = strlen(text);
    while (len > 0 && text[len - 1] == '/') len--;
    (void)snprintf(path, sizeof path, "%.*s", (int)len, text);
    if (!strchr(path, '/')) return add_glob(list, text, "", text, err);

    /* With a slash in front, it means the same in the undo command, wherever that is typed. */
    const char *const rest = path + (strncmp(path, "./", strlen("./")) == 0);
    if (add_glob(list, text, *rest == '/' ? "" : "/", rest, err) < 0) return vv_error_code(err);
    struct user_path named;
    vv_error nowhere;
    if (user_path_resolve(path, USER_PATH_READ, &named, &nowhere) < 0) return 0;
    if (add_glob_if_below(list, text, &named, top, err) < 0) return vv_error_code(err);
    return other_top ? add_glob_if_below(list, text, &named, other_top, err) : 0;
}

int exclude_list_read(const struct arguments *arguments, const struct user_path *top,
                      const struct user_path *other_top, struct exclude_list *out, vv_error *err) {
    for (size_t i = 0; i < arguments->flags.len; i++) {
        const struct given_flag *const given = &arguments->flags.at[i];
        if (given->flag == &exclude_flag && add_exclude(out, given->value, top, other_top, err) < 0)
            return vv_error_code(err);
    }
    return 0;
}

void exclude_list_free(struct exclude_list *list) {
    path_list_free(&list->globs);
    VEC_FREE(&list->texts);
}
