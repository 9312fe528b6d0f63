/* What the dynamic nodes show: .versions, and each live directory's .varve with its snapshots and
 * versions. Nothing in a .varve leads above its directory. Attributes come with a node id, and
 * errors are as in fs.h. */
#pragma once

#include "fs/views/snapshots_dir.h"
#include "fs/views/versions_dir.h"

#define SNAPSHOTS_NAME "snapshots"
#define SHADOW_COPIES_NAME "shadow-copies"
#define VERSIONS_DIR_NAME "versions"

/* One tree's. */
struct varve_dirs {
    struct snapshots *snapshots;
    struct versions versions;
    struct dynamic_node *root; /* Its .versions. */
};

/* The root's .varve is NODE_VARVE to the kernel, since it has the branches too. */
static inline uint64_t varve_dir_shown_id(const struct dynamic_node *node) {
    return node->kind == DYNAMIC_VARVE && node->dir == FS_ROOT_ID ? NODE_VARVE : node->id;
}

/* The node id of its "..". */
static inline uint64_t varve_dir_parent_id(const struct dynamic_node *node) {
    return node->parent ? varve_dir_shown_id(node->parent) : node->dir;
}

/* Whether snapshots are made and deleted in it. */
static inline bool varve_dir_names_snapshots(const struct dynamic_node *node) {
    return node->kind == DYNAMIC_SNAPSHOTS && node->dir == FS_ROOT_ID;
}

int varve_dir_getattr(const struct varve_dirs *all, struct caller caller,
                      const struct dynamic_node *node, struct fs_attr *out);

/* For a caller who is not the owner, where the past is shared. */
int varve_dir_check_access(const struct varve_dirs *all, struct caller caller,
                           const struct dynamic_node *node, int rights);

/* Whether a symlink with that target must be neither read nor followed. */
bool varve_dir_hides_target(const struct dynamic_node *link, const char *target);

/* The name is neither "." nor "..". */
int varve_dir_lookup(const struct varve_dirs *all, struct caller caller, struct dynamic_node *dir,
                     const char *name, struct fs_attr *out);

/* As fs_list, with node ids. `listing` lasts as long as the directory is open. */
int varve_dir_list(const struct varve_dirs *all, struct caller caller, struct dynamic_node *dir,
                   struct snapshot_listing *listing, uint64_t cookie, fs_entry_visitor *visit,
                   void *context);
