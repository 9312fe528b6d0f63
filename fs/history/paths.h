/* Which inodes a path has led to, through renames of it and its ancestors, deletion and
 * re-creation.
 *
 * What follows holds for every header of this folder; docs/reference/changes.md has the
 * definitions.
 * - A time is readable if retention has kept it. Every time that is handed out was readable just
 *    then. Pin it before reading at it.
 * - A path is relative to the root, which is "". An empty, "." or ".." component is -EINVAL, and
 *    one over FS_MAX_NAME bytes -ENAMETOOLONG. Symlinks are not followed.
 * - Only what is committed counts, so call fs_commit first. Any thread may call anything.
 * - What a visitor gets is borrowed for the call, in which it may use the store. Its non-zero
 *    result ends the listing and is returned. A path that never led anywhere lists nothing. */
#pragma once

#include "fs/core/rows.h"

/* Copies the first component of a path that is known to be well formed, and returns the rest. */
const char *fs_path_take_name(const char *path, char name[static FS_MAX_NAME + 1]);

/* Whether the path is `top` or below it. */
bool fs_path_is_within(const char *path, const char *top);

/* The length of the longest path that is, or is above, both the first `len` bytes of one path and
 * the other. */
size_t fs_path_common_len(const char *one, size_t len, const char *other);

/* A path that is found from its end is written backwards, part by part, and then turned round. */
void fs_path_put_backwards(struct buf *path, const char *part);
void fs_path_turn_round(struct buf *path);

/* The readable times from `from` up to, and without, `until`, which may be VARVE_FOREVER. */
struct period {
    int64_t from;
    int64_t until;
};

static inline bool period_has(struct period period, int64_t time) {
    return period.from <= time && time < period.until;
}

/* The part of a period that is also in another. */
static inline struct period period_within(struct period period, struct period other) {
    return (struct period){VV_MAX(period.from, other.from), VV_MIN(period.until, other.until)};
}

/* A period in which a path led to one inode through one directory entry. */
struct path_binding {
    const char *path;
    struct fs_name name; /* Of the root: 0 and "". */
    uint64_t id;
    uint32_t type; /* The S_IFMT bits. */
    struct period period;
};

typedef int path_binding_visitor(void *context, const struct path_binding *binding);

/* Visits the path's bindings, newest first, as they were known at `as_of`. That is a readable time
 * or VARVE_PRESENT; a binding that held then lasts for ever. */
int history_path_list(const struct rows *rows, const char *path, int64_t as_of,
                      path_binding_visitor *visit, void *context, vv_error *err);

/* Chooses the period in which a walk follows a directory's entries. *within starts as the period of
 * the directory's binding, and an empty one skips them. It is also asked about the directories on
 * the way to the path, whose bindings have no `path`. */
typedef int period_chooser(void *context, const struct path_binding *directory,
                           struct period *within);

/* Like history_path_list, and after each directory visits everything that was below it during that
 * binding, or in the period that `choose` gives unless that is NULL. A binding that is found
 * outside its directory's period still has the path by which the walk came to it. What no readable
 * time shows is left out, although it stays stored until varve_gc. An inode comes once for each of
 * its bindings, which merged_walk.h avoids. */
int history_path_walk(const struct rows *rows, const char *path, int64_t as_of,
                      period_chooser *choose, path_binding_visitor *visit, void *context,
                      vv_error *err);

/* The same for what was below one directory in a period, with paths that are relative to it. The
 * caller pins the directory's time. */
int history_walk_directory(const struct rows *rows, struct fs_ref dir, struct period within,
                           period_chooser *choose, path_binding_visitor *visit, void *context,
                           vv_error *err);

/* Returns 1 and what the path led to at a time, or 0. -ERANGE if that time is not readable. */
int history_path_resolve(const struct rows *rows, const char *path, int64_t as_of,
                         struct fs_attr *out, vv_error *err);

/* Returns 1 and the last inode that the path led to, with the last time that shows it there, or 0
 * if it never led anywhere. */
int history_path_last(const struct rows *rows, const char *path, struct fs_ref *out, vv_error *err);

enum path_kind {
    PATH_DIRECTORY = 1 << 0,
    PATH_FILE = 1 << 1, /* Anything else, here and throughout: symlinks and devices too. */
};

static inline enum path_kind path_kind_of(uint32_t mode) {
    return S_ISDIR(mode) ? PATH_DIRECTORY : PATH_FILE;
}

/* Returns the path_kinds that the path has been: none, one or both. Reads all its bindings. */
int history_path_kinds(const struct rows *rows, const char *path, vv_error *err);
