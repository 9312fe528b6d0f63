/* From an inode to its names and paths, at one time. */
#pragma once

#include "base/buf.h"
#include "fs/core/rows.h"

struct link_name {
    uint64_t dir;
    char name[FS_MAX_NAME + 1];
};

static inline struct fs_name link_name_of(const struct link_name *link) {
    return (struct fs_name){link->dir, link->name};
}

static inline void link_name_set(struct link_name *link, struct fs_name name) {
    link->dir = name.dir;
    memcpy(link->name, name.name, strlen(name.name) + 1);
}

static inline bool same_name(struct fs_name a, struct fs_name b) {
    return a.dir == b.dir && strcmp(a.name, b.name) == 0;
}

/* A non-zero result ends the listing and is returned. */
typedef int links_visitor(void *context, struct fs_name name, vv_error *err);
int links_list(const struct rows *rows, struct fs_ref file, links_visitor *visit, void *context,
               vv_error *err);

/* Returns 1 and the first name for which `matches` returns 1, or 0. Gives up after a few dozen, or
 * asking about each name of a file with thousands would take quadratic time. */
int links_find(const struct rows *rows, struct fs_ref file, links_visitor *matches, void *context,
               struct link_name *out, vv_error *err);

/* A directory, its path, and the time at which to look at what is below it. */
struct subtree {
    struct fs_ref top;
    const char *path;
};

/* Returns whether the directory is the top or below it. */
int links_lead_to(const struct rows *rows, struct fs_ref top, uint64_t dir, vv_error *err);

/* Likewise for the name's directory, and if so writes the name's path as a string. A directory of
 * 0 stands for the top's own name. */
int links_get_path(const struct rows *rows, const struct subtree *tree, struct fs_name name,
                   struct buf *out, vv_error *err);

/* Returns 1 and the directory's path from the root, or 0 if it had none at its time. */
int links_get_directory_path(const struct rows *rows, struct fs_ref dir, struct buf *out,
                             vv_error *err);

/* Another source than the store for the names of directories. */
struct climber {
    /* Returns 1 and the name, which is borrowed until the next call; or 0. */
    int (*find_name)(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err);
    void *context;
};

/* As the two above. */
int climber_reaches(struct climber climber, struct fs_ref top, uint64_t dir, vv_error *err);
int climber_get_path(struct climber climber, const struct subtree *tree, struct fs_name name,
                     struct buf *out, vv_error *err);
