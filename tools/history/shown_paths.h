/* How log and diff show paths: from the filesystem's root, or with --relative from the working
 * directory. */
#pragma once

#include "base/buf.h"
#include "tools/common/output.h"
#include "tools/common/user_path.h"

extern const struct flag relative_flag;

struct shown_paths {          /* Zeroed, it shows them from the root. */
    const char *top;          /* For relative paths: a path from the root, */
    const char *absolute_top; /* and where that is mounted. */
    char working_dir[PATH_MAX];
    bool are_quoted; /* For a shell, as ls does on a terminal. */
    struct buf absolute;
    struct buf shown[2];
    unsigned turn;
};

/* Borrows the operand. Start `out` zeroed, and free it whatever the outcome. */
int shown_paths_init(const struct arguments *arguments, const struct user_path *operand,
                     struct shown_paths *out, vv_error *err);
void shown_paths_free(struct shown_paths *paths);

/* A directory's ends in a slash. The result outlasts one further call. NULL if there is no memory.
 */
const char *shown_path(struct shown_paths *paths, const char *path, bool is_directory);

/* The same, escaped or quoted, for the caller to free. */
char *shown_path_text(struct shown_paths *paths, const char *path, bool is_directory);

/* Prints that text; and the same after a tab. */
int shown_path_print(struct shown_paths *paths, const char *path, bool is_directory, vv_error *err);
int shown_path_column(struct shown_paths *paths, const char *path, bool is_directory,
                      vv_error *err);

/* JSON's null for a NULL path. */
json_t *shown_path_json(struct shown_paths *paths, const char *path, bool is_directory);
