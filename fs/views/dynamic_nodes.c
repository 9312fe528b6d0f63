#include "fs/views/dynamic_nodes.h"

#include <stdlib.h>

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

static struct dynamic_node *remember(struct cache *cache, uint64_t id, struct dynamic_node *parent,
                                     const char *name, struct fs_ref version) {
    const size_t name_size = strlen(name) + 1;
    struct dynamic_node *const node = malloc(sizeof *node + name_size);
    if (!node) return NULL;
    *node =
        (struct dynamic_node){.item = {.bytes = sizeof *node + name_size, .destroy = destroy},
                              .cache = cache,
                              .id = id,
                              .branch = parent ? parent->branch : (uint32_t)(id - NODE_VERSIONS),
                              .parent = parent ? dynamic_node_find(parent, parent->id) : NULL,
                              .version = version};
    memcpy(node->name, name, name_size);
    return dynamic_node_of(cache_add(cache, (struct cache_key){.object = id}, &node->item));
}

int dynamic_nodes_open(uint64_t capacity_bytes, struct dynamic_node **root, vv_error *err) {
    struct cache *cache = NULL;
    if (cache_new(capacity_bytes, &cache, err) < 0) return vv_error_code(err);
    *root = remember(cache, NODE_VERSIONS, NULL, "", (struct fs_ref){0});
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
    return remember(root->cache, NODE_VERSIONS + branch, NULL, "", (struct fs_ref){0});
}

uint64_t dynamic_node_id(const struct dynamic_node *parent, const char *name, bool is_version) {
    return NODE_VERSIONS | (is_version ? NODE_INODE_BIT : 0) | node_hash(parent->id, name);
}

struct dynamic_node *dynamic_node_find(const struct dynamic_node *root, uint64_t id) {
    return dynamic_node_of(cache_find(root->cache, (struct cache_key){.object = id}));
}

struct dynamic_node *dynamic_node_add(struct dynamic_node *parent, const char *name,
                                      struct fs_ref version) {
    const uint64_t id = dynamic_node_id(parent, name, version.id != 0);
    struct dynamic_node *const node = remember(parent->cache, id, parent, name, version);
    if (!node || node->version.as_of == version.as_of) return node;
    /* Thinning has moved the version to a later time. */
    cache_forget(parent->cache, (struct cache_key){.object = id});
    dynamic_node_release(node);
    return remember(parent->cache, id, parent, name, version);
}

void dynamic_node_release(struct dynamic_node *node) {
    if (node) cache_release(node->cache, &node->item);
}

const char *dynamic_node_path(const struct dynamic_node *node, const char *name, struct buf *out) {
    buf_clear(out);
    if (name) fs_path_put_backwards(out, name);
    for (; node->parent; node = node->parent)
        if (node->version.id == 0) fs_path_put_backwards(out, node->name);
    fs_path_turn_round(out);
    buf_put_u8(out, '\0');
    return out->failed ? NULL : (const char *)out->ptr;
}
