#include "fs/tables/table_path.h"

#include <stdlib.h>

#define ABOVE_ROWS_BYTES (2 * VV_MIB)
#define FROM_ROWS_BYTES (16 * VV_MIB)

int paths_open(struct paths *all, vv_error *err) {
    const int rc = cache_new(ABOVE_ROWS_BYTES, &all->above_rows, err);
    return rc < 0 ? rc : cache_new(FROM_ROWS_BYTES, &all->from_rows, err);
}

void paths_close(struct paths *all) {
    cache_free(all->from_rows);
    cache_free(all->above_rows);
}

uint32_t level_type(enum level level) {
    if (level == LEVEL_TABLE_LINK || level == LEVEL_TIME_LINK) return S_IFLNK;
    return level == LEVEL_CELL || level == LEVEL_VERSION ? S_IFREG : S_IFDIR;
}

/* A node's type may never change, and thinning turns directories into symlinks. */
uint64_t path_id(uint64_t parent, const char *name, enum level level) {
    return NODE_TABLES | (node_hash(parent, name) ^ (level_type(level) == S_IFLNK));
}

static struct table_path *path_of(struct cache_item *item) {
    return item ? VV_CONTAINER(item, struct table_path, item) : NULL;
}

static void destroy(struct cache_item *item) {
    struct table_path *const path = path_of(item);
    path_release(path->parent);
    free(path);
}

struct table_path *path_find(const struct paths *all, uint64_t id) {
    const struct cache_key key = {.object = id};
    struct cache_item *const item = cache_find(all->from_rows, key);
    return path_of(item ? item : cache_find(all->above_rows, key));
}

static struct table_path *hold(struct table_path *path) {
    return path_of(cache_find(path->cache, path->item.key));
}

static struct table_path *remember(struct cache *cache, uint64_t id, struct table_path *parent,
                                   struct origin origin, enum level level, vv_slice key) {
    const size_t bytes = sizeof(struct table_path) + key.len + 1;
    struct table_path *const path = calloc(1, bytes);
    if (!path) return NULL;
    uint8_t *space = (uint8_t *)(path + 1);
    path->item = (struct cache_item){.bytes = bytes, .destroy = destroy};
    path->cache = cache;
    path->id = id;
    path->parent = parent ? hold(parent) : NULL;
    path->origin = origin;
    path->level = level;
    path->key = slice_copy_to(&space, key);
    list_init(&path->files);
    return path_of(cache_add(cache, (struct cache_key){.object = id}, &path->item));
}

struct table_path *path_add_origin(const struct paths *all, struct origin origin,
                                   const char *name) {
    return remember(all->above_rows, path_id(origin.dir, name, LEVEL_TABLES), NULL, origin,
                    LEVEL_TABLES, SLICE_EMPTY);
}

struct table_path *path_add(const struct paths *all, struct table_path *parent, const char *name,
                            enum level level, vv_slice key) {
    return remember(level < LEVEL_ROW ? all->above_rows : all->from_rows,
                    path_id(parent->id, name, level), parent, parent->origin, level, key);
}

void path_release(struct table_path *path) {
    if (path) cache_release(path->cache, &path->item);
}
