#include "fs/views/dynamic_nodes.h"

#include <stdlib.h>

#include "base/endian.h"
#include "fs/history/paths.h"

static struct dynamic_node *dynamic_node_of(struct cache_item *item) {
    return item ? VV_CONTAINER(item, struct dynamic_node, item) : NULL;
}

/* Releasing the parent may destroy that in turn, so the outermost call does it for all, in a loop.
 */
static void destroy(struct cache_item *item) {
    static _Thread_local struct dynamic_node *waiting;
    static _Thread_local bool is_destroying;
    dynamic_node_of(item)->next_to_destroy = waiting;
    waiting = dynamic_node_of(item);
    if (is_destroying) return;
    is_destroying = true;
    while (waiting) {
        struct dynamic_node *const node = waiting;
        waiting = node->next_to_destroy;
        dynamic_node_release(node->parent);
        free(node);
    }
    is_destroying = false;
}

/* Gives the node that has the id of `wanted`, which is made if there is none. Directories that may
 * be mounted elsewhere are the last to be forgotten, since nothing would look those up again. */
static struct dynamic_node *remember(const struct dynamic_node *wanted, const char *name) {
    struct dynamic_node *node = dynamic_node_find(wanted, wanted->id);
    if (node) return node;
    const size_t name_size = strlen(name) + 1;
    node = malloc(sizeof *node + name_size);
    if (!node) return NULL;
    *node = *wanted;
    node->item.bytes = sizeof *node + name_size;
    node->item.destroy = destroy;
    node->item.is_high_priority = node->kind != DYNAMIC_INODE && node->kind <= DYNAMIC_VERSIONS;
    if (node->parent) node->parent = dynamic_node_find(node, node->parent->id);
    memcpy(node->name, name, name_size);
    return dynamic_node_of(
        cache_add(node->cache, (struct cache_key){.object = node->id}, &node->item));
}

static struct dynamic_node *add_versions(struct cache *cache, uint32_t branch) {
    return remember(&(struct dynamic_node){.cache = cache,
                                           .id = NODE_VERSIONS + branch,
                                           .kind = DYNAMIC_VERSIONS,
                                           .branch = branch,
                                           .dir = FS_ROOT_ID},
                    "");
}

int dynamic_nodes_open(uint64_t capacity_bytes, struct dynamic_node **root, vv_error *err) {
    struct cache *cache = NULL;
    if (cache_new(capacity_bytes, &cache, err) < 0) return vv_error_code(err);
    *root = add_versions(cache, 0);
    if (*root) return 0;
    cache_free(cache);
    return vv_fail_memory(err);
}

void dynamic_nodes_close(struct dynamic_node *root) {
    if (!root) return;
    struct cache *const cache = root->cache;
    dynamic_node_release(root);
    cache_free(cache);
}

struct dynamic_node *dynamic_nodes_add_branch(const struct dynamic_node *root, uint32_t branch) {
    return add_versions(root->cache, branch);
}

struct dynamic_node *dynamic_node_add_varve(const struct dynamic_node *root, uint64_t dir) {
    const uint64_t hash = node_hash(node_id(root->branch, dir), VARVE_DIR_NAME);
    return remember(&(struct dynamic_node){.cache = root->cache,
                                           .id = NODE_VERSIONS | hash,
                                           .kind = DYNAMIC_VARVE,
                                           .branch = root->branch,
                                           .dir = dir},
                    VARVE_DIR_NAME);
}

static uint64_t hash_file(uint64_t parent, struct fs_ref file) {
    uint8_t bytes[sizeof file.id + sizeof file.as_of];
    store_u64(bytes, file.id);
    store_u64(bytes + sizeof file.id, (uint64_t)file.as_of);
    return node_hash_bytes(parent, slice_of(bytes, sizeof bytes));
}

/* A name among snapshots may come to mean another time or directory, so those count too. An inode
 * has one id in its view, whichever of its names leads to it. */
static uint64_t hash_of(const struct dynamic_node *parent, enum dynamic_kind kind, const char *name,
                        struct fs_ref file) {
    switch (kind) {
    case DYNAMIC_INODE:
        return hash_file(parent->view, file);
    case DYNAMIC_VIEW:
    case DYNAMIC_VIEW_LINK:
        return hash_file(node_hash(parent->id, name), file);
    case DYNAMIC_VERSIONS: /* Its path could be the name of its sibling. */
        return node_hash(node_hash(parent->id, VERSIONS_NAME), name);
    default:
        return node_hash(parent->id, name);
    }
}

uint64_t dynamic_node_id(const struct dynamic_node *parent, enum dynamic_kind kind,
                         const char *name, struct fs_ref file) {
    return NODE_VERSIONS | (file.id ? NODE_INODE_BIT : 0) | hash_of(parent, kind, name, file);
}

struct dynamic_node *dynamic_node_find(const struct dynamic_node *root, uint64_t id) {
    return dynamic_node_of(cache_find(root->cache, (struct cache_key){.object = id}));
}

struct dynamic_node *dynamic_node_add(struct dynamic_node *parent, enum dynamic_kind kind,
                                      const char *name, struct fs_ref file) {
    const uint64_t id = dynamic_node_id(parent, kind, name, file);
    const struct dynamic_node wanted = {.cache = parent->cache,
                                        .id = id,
                                        .kind = kind,
                                        .branch = parent->branch,
                                        .dir = parent->dir,
                                        .view = kind == DYNAMIC_VIEW ? id : parent->view,
                                        .parent = parent,
                                        .file = file};
    struct dynamic_node *const node = remember(&wanted, name);
    if (!node || node->file.as_of == file.as_of) return node;
    /* Thinning has moved the version to a later time. */
    cache_forget(parent->cache, (struct cache_key){.object = id});
    dynamic_node_release(node);
    return remember(&wanted, name);
}

void dynamic_node_release(struct dynamic_node *node) {
    if (node) cache_release(node->cache, &node->item);
}

const char *dynamic_node_path(const struct dynamic_node *node, const char *name, struct buf *out) {
    buf_clear(out);
    if (name) fs_path_put_backwards(out, name);
    for (; node && dynamic_node_is_in_versions(node); node = node->parent)
        if (node->kind != DYNAMIC_VERSION) fs_path_put_backwards(out, node->name);
    fs_path_turn_round(out);
    buf_put_u8(out, '\0');
    return out->failed ? NULL : (const char *)out->ptr;
}
