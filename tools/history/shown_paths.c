#include "tools/history/shown_paths.h"

#include <unistd.h>

const struct flag relative_flag = {"relative", 'r', NULL, "show paths from the working directory"};

int shown_paths_init(const struct arguments *arguments, const struct user_path *operand,
                     struct shown_paths *out, vv_error *err) {
    if (!arguments_find(arguments, &relative_flag)) return 0;
    out->top = operand->path;
    out->absolute_top = operand->absolute;
    out->are_quoted = isatty(STDOUT_FILENO);
    if (getcwd(out->working_dir, sizeof out->working_dir)) return 0;
    struct user_path deleted;
    if (user_path_resolve(".", USER_PATH_READ, &deleted, err) < 0) return vv_error_code(err);
    memcpy(out->working_dir, deleted.absolute, sizeof out->working_dir);
    return 0;
}

void shown_paths_free(struct shown_paths *paths) {
    buf_free(&paths->absolute);
    for (size_t i = 0; i < VV_COUNT(paths->shown); i++) buf_free(&paths->shown[i]);
}

/* The way from one path to another: so many levels up, and then down a path. */
struct route {
    size_t ups;
    const char *down;
};

static const char *skip_name(const char *path) {
    path = strchrnul(path, '/');
    return path + (*path == '/');
}

/* Neither starts with a slash. */
static struct route route_between(const char *from, const char *to) {
    for (size_t len; (len = strcspn(from, "/")) > 0; from = skip_name(from), to = skip_name(to))
        if (strcspn(to, "/") != len || memcmp(from, to, len) != 0) break;
    struct route route = {.down = to};
    for (; *from; from = skip_name(from)) route.ups++;
    return route;
}

static void put_name(struct buf *path, const char *name) {
    if (*name && path->len > 0 && path->ptr[path->len - 1] != '/') buf_put_u8(path, '/');
    buf_put(path, slice_of_string(name));
}

/* It goes by way of the top, since a bind mount need not show the filesystem's root. */
static const char *make_absolute(struct shown_paths *paths, const char *path) {
    const struct route route = route_between(paths->top, path);
    vv_slice top = slice_of_string(paths->absolute_top);
    for (size_t i = 0; i < route.ups; i++) {
        const uint8_t *const slash = memrchr(top.ptr, '/', top.len);
        top.len = slash && slash > top.ptr ? (size_t)(slash - top.ptr) : 1;
    }
    buf_set(&paths->absolute, top);
    put_name(&paths->absolute, route.down);
    buf_put_u8(&paths->absolute, '\0');
    return paths->absolute.failed ? NULL : (const char *)paths->absolute.ptr;
}

const char *shown_path(struct shown_paths *paths, const char *path, bool is_directory) {
    struct buf *const out = &paths->shown[paths->turn++ % VV_COUNT(paths->shown)];
    buf_clear(out);
    if (paths->top) path = make_absolute(paths, path);
    if (!path) return NULL;
    if (*path == '/') { /* A cluster's address is the same from everywhere. */
        const struct route route = route_between(paths->working_dir + 1, path + 1);
        for (size_t i = 0; i < route.ups; i++) put_name(out, "..");
        path = route.down;
        if (out->len == 0 && *path == '-') put_name(out, "."); /* It would pass for a flag. */
    }
    put_name(out, out->len == 0 && !*path ? "." : path);
    if (is_directory) buf_put_u8(out, '/');
    buf_put_u8(out, '\0');
    return out->failed ? NULL : (const char *)out->ptr;
}

char *shown_path_text(struct shown_paths *paths, const char *path, bool is_directory) {
    const char *const shown = shown_path(paths, path, is_directory);
    if (!shown) return NULL;
    return paths->are_quoted ? output_quote(shown) : output_escape(slice_of_string(shown));
}

int shown_path_print(struct shown_paths *paths, const char *path, bool is_directory,
                     vv_error *err) {
    char *const text = shown_path_text(paths, path, is_directory);
    if (!text) return vv_fail_memory(err);
    fputs(text, stdout);
    free(text);
    return 0;
}

int shown_path_column(struct shown_paths *paths, const char *path, bool is_directory,
                      vv_error *err) {
    putchar('\t');
    return shown_path_print(paths, path, is_directory, err);
}

json_t *shown_path_json(struct shown_paths *paths, const char *path, bool is_directory) {
    if (!path) return json_null();
    const char *const shown = shown_path(paths, path, is_directory);
    return shown ? output_json_path(shown) : NULL;
}
