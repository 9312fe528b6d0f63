/* Remembers what each node of .versions, and of a directory's .varve, stands for. An id has no room
 * for that, so it is a hash of it: the same in every mount, with nothing stored. The nodes used
 * least recently are forgotten until they are looked up again, but never one that is held or is the
 * parent of a remembered one. Any thread may call anything. */
#pragma once

#include "base/buf.h"
#include "base/cache.h"
#include "fs/views/node.h"

enum dynamic_kind {
    DYNAMIC_VARVE,         /* DIR/.varve */
    DYNAMIC_SNAPSHOTS,     /* DIR/.varve/snapshots */
    DYNAMIC_VIEW_LINK,     /* A symlink in that. */
    DYNAMIC_SHADOW_COPIES, /* DIR/.varve/shadow-copies */
    DYNAMIC_VIEW,          /* A directory in either: DIR at one time. */
    DYNAMIC_INODE,         /* Anything below it. */
    DYNAMIC_VERSIONS,      /* .versions or DIR/.varve/versions. Its name is DIR's path. */
    DYNAMIC_PATH,          /* A directory below that. */
    DYNAMIC_VERSION,
};

struct dynamic_node {
    struct cache_item item;
    struct cache *cache;
    uint64_t id;
    enum dynamic_kind kind;
    uint32_t branch;             /* The view number of the branch that it is in, or 0. */
    uint64_t dir;                /* DIR, a live inode. The root for .versions. */
    uint64_t view;               /* The id of the DYNAMIC_VIEW that it is or is in, or 0. */
    struct dynamic_node *parent; /* NULL for .versions and .varve. */
    struct fs_ref file;          /* Its id is 0 if it stands for no inode. A link has a time. */
    struct dynamic_node *next_to_destroy;
    char name[]; /* Empty for a link and a DYNAMIC_INODE, which may have several. */
};

#define NO_FILE ((struct fs_ref){0})

static inline bool dynamic_node_is_in_versions(const struct dynamic_node *node) {
    return node->kind >= DYNAMIC_VERSIONS;
}

/* Gives that of .versions itself. All others must be released before dynamic_nodes_close. */
int dynamic_nodes_open(uint64_t capacity_bytes, struct dynamic_node **root, vv_error *err);
void dynamic_nodes_close(struct dynamic_node *root); /* Accepts NULL. */

uint64_t dynamic_node_id(const struct dynamic_node *parent, enum dynamic_kind kind,
                         const char *name, struct fs_ref file);

/* ---- Each of these returns a node that is held until dynamic_node_release, or NULL ---- */

/* A branch's .versions, which shares the capacity of `root`. */
struct dynamic_node *dynamic_nodes_add_branch(const struct dynamic_node *root, uint32_t branch);

/* The .varve of a directory in the tree whose .versions is `root`. */
struct dynamic_node *dynamic_node_add_varve(const struct dynamic_node *root, uint64_t dir);

struct dynamic_node *dynamic_node_add(struct dynamic_node *parent, enum dynamic_kind kind,
                                      const char *name, struct fs_ref file);
struct dynamic_node *dynamic_node_find(const struct dynamic_node *root, uint64_t id);

/* ---- */

void dynamic_node_release(struct dynamic_node *node); /* Accepts NULL. */

/* For a node among versions: writes, as a string, the path from the root that it is or is a version
 * of; with `name`, that of a child. */
const char *dynamic_node_path(const struct dynamic_node *node, const char *name, struct buf *out);
