/* Remembers which path each node of .versions stands for. An id has no room for a path, so it is a
 * hash of it: the same in every mount, with nothing stored. The nodes used least recently are
 * forgotten until they are looked up again, but never one that is held or is the parent of a
 * remembered one. Any thread may call anything. */
#pragma once

#include "base/buf.h"
#include "base/cache.h"
#include "fs/views/node.h"

/* A path, or one version of it. */
struct version_path {
    struct cache_item item;
    struct cache *cache;
    uint64_t id;
    uint32_t branch;             /* The view number of the branch whose .versions it is in, or 0. */
    struct version_path *parent; /* NULL for .versions itself. */
    struct fs_ref version;       /* Its id is 0 for a path. */
    struct version_path *next_to_destroy;
    char name[];
};

/* Gives that of .versions itself. All others must be released before version_paths_close. */
int version_paths_open(uint64_t capacity_bytes, struct version_path **root, vv_error *err);
void version_paths_close(struct version_path *root); /* Accepts NULL. */

/* Gives a branch's .versions, which shares the capacity of `root` and is held; or NULL. */
struct version_path *version_paths_add_branch(const struct version_path *root, uint32_t branch);

uint64_t version_path_id(const struct version_path *parent, const char *name, bool is_version);

/* These two return one that is held until version_path_release, or NULL. */
struct version_path *version_path_find(const struct version_path *root, uint64_t id);
struct version_path *version_path_add(struct version_path *parent, const char *name,
                                      struct fs_ref version);
void version_path_release(struct version_path *node); /* Accepts NULL. */

/* Writes, as a string, the path that it is or is a version of; with `name`, that of a child. */
const char *version_path_text(const struct version_path *node, const char *name, struct buf *out);
