/* Limits a log or a diff to what one user may see. fs/views/access.h has the rules. */
#pragma once

#include "fs/history/paths.h"

/* Stands for the size of a file whose attributes are hidden. No file is that large. */
#define SIZE_HIDDEN UINT64_MAX

struct dir_links;

enum visible_part {
    VISIBLE_NAME = 1 << 0,       /* The whole path, and whether it leads to a directory. */
    VISIBLE_ATTRIBUTES = 1 << 1, /* What stat gives. */
    VISIBLE_CONTENT = 1 << 2,    /* A file's bytes, a symlink's target, a directory's names. */
    VISIBLE_SEARCH = 1 << 3,     /* Of a directory: what a name that is known leads to. */
};

struct visibility { /* Zeroed, it hides nothing. */
    int (*ask)(void *context, struct fs_name name, struct fs_ref file, unsigned parts,
               vv_error *err);
    void *context;
};

static inline bool visibility_is_limited(struct visibility v) {
    return v.ask != NULL;
}

/* Returns those of the visible_parts that may be seen of a file under a name that it had at its
 * time, which the caller pins. An id of 0 asks about the name alone, whether or not it was there.
 * The root's name has a directory of 0. */
static inline int visibility_ask(struct visibility v, struct fs_name name, struct fs_ref file,
                                 unsigned parts, vv_error *err) {
    return v.ask ? v.ask(v.context, name, file, parts, err) : (int)parts;
}

static inline int visibility_shows_name(struct visibility v, struct fs_name name, int64_t as_of,
                                        vv_error *err) {
    return visibility_ask(v, name, (struct fs_ref){0, as_of}, VISIBLE_NAME, err);
}

/* The same for a path. If that led nowhere, VISIBLE_NAME says that the user can tell so. */
int visibility_ask_path(struct visibility v, const struct rows *rows, const char *path,
                        int64_t as_of, unsigned parts, vv_error *err);

/* The same for a directory, under the name that it had at its time. */
int visibility_ask_directory(struct visibility v, struct dir_links *links, struct fs_ref dir,
                             unsigned parts, vv_error *err);

/* Returns whether a name could be seen at the start or the end of a period in which it was there,
 * as known at `as_of`. The caller pins only that. */
int visibility_showed_name(struct visibility v, const struct rows *rows, struct fs_name name,
                           struct period period, int64_t as_of, vv_error *err);
