/* Remembers which path each node of .versions stands for. An id has no room for a path, so it is a
 * hash of it: the same in every mount, with nothing stored. The nodes used least recently are
 * forgotten until they are looked up again, but never one that is held or is the parent of a
 * remembered one. Any thread may call anything. */
#pragma once

#include "base/buf.h"
#include "base/cache.h"
#include "fs/views/node.h"

/* A path, or one version of it. */
struct dynamic_node {
    struct cache_item item;
    struct cache *cache;
    uint64_t id;
    uint32_t branch;             /* The view number of the branch whose .versions it is in, or 0. */
    struct dynamic_node *parent; /* NULL for .versions itself. */
    struct fs_ref version;       /* Its id is 0 for a path. */
    struct dynamic_node *next_to_destroy;
    char name[];
};

/* Gives that of .versions itself. All others must be released before dynamic_nodes_close. */
int dynamic_nodes_open(uint64_t capacity_bytes, struct dynamic_node **root, vv_error *err);
void dynamic_nodes_close(struct dynamic_node *root); /* Accepts NULL. */

/* Gives a branch's .versions, which shares the capacity of `root` and is held; or NULL. */
struct dynamic_node *dynamic_nodes_add_branch(const struct dynamic_node *root, uint32_t branch);

uint64_t dynamic_node_id(const struct dynamic_node *parent, const char *name, bool is_version);

/* These two return one that is held until dynamic_node_release, or NULL. */
struct dynamic_node *dynamic_node_find(const struct dynamic_node *root, uint64_t id);
struct dynamic_node *dynamic_node_add(struct dynamic_node *parent, const char *name,
                                      struct fs_ref version);
void dynamic_node_release(struct dynamic_node *node); /* Accepts NULL. */

/* Writes, as a string, the path that it is or is a version of; with `name`, that of a child. */
const char *dynamic_node_path(const struct dynamic_node *node, const char *name, struct buf *out);
