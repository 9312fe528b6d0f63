/* A node is anything that the kernel can name in a mount, and a view is the tree as of one time. A
 * node's id, which is also its st_ino, holds a view's number and an inode's id. So nothing need be
 * remembered about the millions of nodes that the kernel may cache. Only in .versions, .tables and
 * a directory's .varve is the id a hash instead; see dynamic_nodes.h. A branch numbers its own
 * nodes as the main tree does, and fuse/kernel/tree.h turns those ids into the kernel's. */
#pragma once

#include "fs/core/fs.h"

#define VERSIONS_NAME ".versions"
#define VARVE_DIR_NAME ".varve"
#define BRANCHES_NAME "branches"
#define VARVE_DIR_MODE (S_IFDIR | 0555) /* What it holds is closed as need be. */

enum {
    VIEW_BITS = 63 - FS_ID_BITS,
    VIEW_MAX_NUMBER = (1 << VIEW_BITS) - 1,
    VIEW_MOUNTED = 0, /* The tree at the root: the present, or else the time that is mounted. */
};

/* Ids below FS_FIRST_ID that stand for no inode. */
enum {
    NODE_SNAPSHOTS = FS_ROOT_ID + 1, /* In the present: .snapshots. */
    NODE_VIEW_LINK,                  /* In a view: a symlink to it, such as .snapshots/now. */
    NODE_VARVE,                      /* In the present: the root's .varve, */
    NODE_BRANCHES,                   /* and .varve/branches. */
    NODE_BRANCH_LINK, /* In a branch's view: a symlink to the mount that has it at its root. */
};

/* The id of .versions, and a bit of every dynamic node's id. One that stands for an inode has the
 * next bit too. A branch's .versions adds the branch's view number. */
#define NODE_VERSIONS (UINT64_C(1) << 63)
#define NODE_INODE_BIT (NODE_VERSIONS >> 1)

/* The bits that mark every id in a .tables. Those below them hold a hash. */
#define NODE_HASH_LIMIT (NODE_INODE_BIT >> 1)
#define NODE_TABLES (NODE_VERSIONS | NODE_HASH_LIMIT)

static inline bool node_is_dynamic(uint64_t id) {
    return (id & NODE_TABLES) == NODE_VERSIONS;
}

static inline bool node_is_in_tables(uint64_t id) {
    return (id & NODE_TABLES) == NODE_TABLES;
}

/* Below NODE_HASH_LIMIT. */
uint64_t node_hash(uint64_t parent, const char *name);
uint64_t node_hash_bytes(uint64_t parent, vv_slice bytes);

/* These three are for the other nodes. */

static inline uint64_t node_id(uint32_t view, uint64_t inode) {
    return (uint64_t)view << FS_ID_BITS | inode;
}

static inline uint32_t node_view(uint64_t id) {
    return (uint32_t)(id >> FS_ID_BITS);
}

static inline uint64_t node_inode(uint64_t id) {
    return id & ((UINT64_C(1) << FS_ID_BITS) - 1);
}

static inline bool node_is_view_root(uint64_t id) {
    return !(id & NODE_VERSIONS) && node_inode(id) == FS_ROOT_ID && node_view(id) != VIEW_MOUNTED;
}

static inline bool node_is_branch_link(uint64_t id) {
    return !(id & NODE_VERSIONS) && node_inode(id) == NODE_BRANCH_LINK &&
           node_view(id) != VIEW_MOUNTED;
}

/* Whether it stands for no inode. */
static inline bool node_is_synthetic(uint64_t id) {
    if (id & NODE_VERSIONS) return !(id & NODE_INODE_BIT);
    return node_inode(id) != FS_ROOT_ID && node_inode(id) < FS_FIRST_ID;
}

struct node {
    struct fs_attr attr;       /* Its id is the node's. */
    uint32_t generation;       /* Tells apart the views that have had one number. */
    bool is_past;              /* Thinning or a purge may take it away, unknown to the kernel. */
    bool is_followed;          /* Another machine may change it, likewise. */
    bool has_uncacheable_name; /* The name that led to it may lead elsewhere next time. */
    bool has_uncacheable_attr; /* They may change unknown to the kernel. */
};

/* Attributes for a node that stands for no inode. The daemon's user owns it. Its link count is 1,
 * which tells find that the count says nothing about subdirectories. */
struct fs_attr node_synthetic_attr(uint32_t mode, int64_t time);

enum membership {
    MEMBERSHIP_NONE,
    MEMBERSHIP_HELD,
    MEMBERSHIP_UNKNOWN,
};

/* The process that makes a request. */
struct caller {
    uid_t uid;
    pid_t thread; /* 0 if it is outside our pid namespace. */
    enum membership (*membership)(void *request, gid_t group); /* Slow. */
    void *request;
};
