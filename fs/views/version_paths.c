#include "fs/views/version_paths.h"

#include <stdlib.h>

#include "fs/history/paths.h"

static struct version_path *version_path_of(struct cache_item *item) {
    return item ? VV_CONTAINER(item, struct version_path, item) : NULL;
}

/* Releasing the parent may destroy that in turn, so the outermost call does it for all, in a loop.
 */
static void destroy(struct cache_item *item) {
    static _Thread_local struct version_path *waiting;
    static _Thread_local bool is_destroying;
    version_path_of(item)->next_to_destroy = waiting;
    waiting = version_path_of(item);
    if (is_destroying) return;
    is_destroying = true;
    while (waiting) {
        struct version_path *const node = waiting;
        waiting = node->next_to_destroy;
        version_path_release(node->parent);
        free(node);
    }
    is_destroying = false;
}

static struct version_path *remember(struct cache *cache, uint64_t id, struct version_path *parent,
                                     const char *name, struct fs_ref version) {
    const size_t name_size = strlen(name) + 1;
    struct version_path *const node = malloc(sizeof *node + name_size);
    if (!node) return NULL;
    *node =
        (struct version_path){.item = {.bytes = sizeof *node + name_size, .destroy = destroy},
                              .cache = cache,
                              .id = id,
                              .branch = parent ? parent->branch : (uint32_t)(id - NODE_VERSIONS),
                              .parent = parent ? version_path_find(parent, parent->id) : NULL,
                              .version = version};
    memcpy(node->name, name, name_size);
    return version_path_of(cache_add(cache, (struct cache_key){.object = id}, &node->item));
}

int version_paths_open(uint64_t capacity_bytes, struct version_path **root, vv_error *err) {
    struct cache *cache = NULL;
    if (cache_new(capacity_bytes, &cache, err) < 0) return vv_error_code(err);
    *root = remember(cache, NODE_VERSIONS, NULL, "", (struct fs_ref){0});
    if (*root) return 0;
    cache_free(cache);
    return vv_fail_memory(err);
}

void version_paths_close(struct version_path *root) {
    if (!root) return;
    struct cache *const cache = root->cache;
    version_path_release(root);
    cache_free(cache);
}

struct version_path *version_paths_add_branch(const struct version_path *root, uint32_t branch) {
    return remember(root->cache, NODE_VERSIONS + branch, NULL, "", (struct fs_ref){0});
}

uint64_t version_path_id(const struct version_path *parent, const char *name, bool is_version) {
    return NODE_VERSIONS | (is_version ? NODE_VERSION_BIT : 0) | node_hash(parent->id, name);
}

struct version_path *version_path_find(const struct version_path *root, uint64_t id) {
    return version_path_of(cache_find(root->cache, (struct cache_key){.object = id}));
}

struct version_path *version_path_add(struct version_path *parent, const char *name,
                                      struct fs_ref version) {
    const uint64_t id = version_path_id(parent, name, version.id != 0);
    struct version_path *const node = remember(parent->cache, id, parent, name, version);
    if (!node || node->version.as_of == version.as_of) return node;
    /* Thinning has moved the version to a later time. */
    cache_forget(parent->cache, (struct cache_key){.object = id});
    version_path_release(node);
    return remember(parent->cache, id, parent, name, version);
}

void version_path_release(struct version_path *node) {
    if (node) cache_release(node->cache, &node->item);
}

const char *version_path_text(const struct version_path *node, const char *name, struct buf *out) {
    buf_clear(out);
    if (name) fs_path_put_backwards(out, name);
    for (; node->parent; node = node->parent)
        if (node->version.id == 0) fs_path_put_backwards(out, node->name);
    fs_path_turn_round(out);
    buf_put_u8(out, '\0');
    return out->failed ? NULL : (const char *)out->ptr;
}
