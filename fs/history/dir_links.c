#include "fs/history/dir_links.h"

#include <search.h>

#include "base/vec.h"
#include "fs/history/history.h"

enum {
    MAX_HELD_BYTES = 16 << 20,
    ALLOCATION_BYTES = 32, /* What the allocator and the tree add to each piece. */
};

struct held_link {
    struct period period;
    uint64_t dir;
    char *name;
};

struct directory {
    uint64_t id;
    VEC(struct held_link) links; /* Oldest first. */
    size_t bytes;
};

static int compare_ids(const void *left, const void *right) {
    return VV_ORDER(((const struct directory *)left)->id, ((const struct directory *)right)->id);
}

static int compare_starts(const void *left, const void *right) {
    return VV_ORDER(((const struct held_link *)left)->period.from,
                    ((const struct held_link *)right)->period.from);
}

static void free_directory(void *node) {
    struct directory *const dir = node;
    for (size_t i = 0; i < dir->links.len; i++) free(dir->links.at[i].name);
    VEC_FREE(&dir->links);
    free(dir);
}

void dir_links_free(struct dir_links *cache) {
    tdestroy(cache->tree, free_directory);
    cache->tree = NULL;
    cache->held_bytes = 0;
}

static int add_link(void *context, const struct varve_cell *cell, struct period period,
                    vv_error *err) {
    struct directory *const dir = context;
    struct link_name link;
    if (rows_decode_link(cell, &link.dir, link.name, err) < 0) return vv_error_code(err);
    char *const name = strdup(link.name);
    if (!name || !VEC_PUSH(&dir->links, ((struct held_link){period, link.dir, name}))) {
        free(name);
        return vv_fail_memory(err);
    }
    dir->bytes += ALLOCATION_BYTES + strlen(name);
    return 0;
}

static int load(struct dir_links *cache, uint64_t id, struct directory **out, vv_error *err) {
    if (cache->held_bytes > MAX_HELD_BYTES) dir_links_free(cache);
    struct directory *const dir = calloc(1, sizeof *dir);
    if (!dir) return vv_fail_memory(err);
    dir->id = id;
    int rc = history_scan_inode(cache->rows, (struct fs_ref){id, cache->as_of},
                                FAMILY_BIT(FAMILY_LINK), ALL_TIME, add_link, dir, err);
    if (rc == 0 && !tsearch(dir, &cache->tree, compare_ids)) rc = vv_fail_memory(err);
    if (rc < 0) {
        free_directory(dir);
        return rc;
    }
    VEC_SORT(&dir->links, compare_starts);
    /* No directory fills the cache alone, or a much renamed one would be read at every call. */
    const size_t bytes = dir->bytes + dir->links.capacity * sizeof *dir->links.at;
    cache->held_bytes +=
        sizeof *dir + 2 * (size_t)ALLOCATION_BYTES + VV_MIN(bytes, (size_t)MAX_HELD_BYTES / 8);
    *out = dir;
    return 0;
}

/* As dir_links_latest, and gives the time at which the directory took its next name. */
static int find_latest(struct dir_links *cache, struct fs_ref dir, struct dir_link *out,
                       int64_t *next_from, vv_error *err) {
    struct directory *const *const node =
        tfind(&(struct directory){.id = dir.id}, &cache->tree, compare_ids);
    struct directory *found = node ? *node : NULL;
    if (!found && load(cache, dir.id, &found, err) < 0) return vv_error_code(err);
    size_t earlier = 0;
    for (size_t end = found->links.len; earlier < end;) {
        const size_t middle = earlier + (end - earlier) / 2;
        if (found->links.at[middle].period.from <= dir.as_of)
            earlier = middle + 1;
        else
            end = middle;
    }
    *next_from = earlier < found->links.len ? found->links.at[earlier].period.from : VARVE_FOREVER;
    if (earlier == 0) return 0;
    const struct held_link *const link = &found->links.at[earlier - 1];
    *out = (struct dir_link){link->period, {link->dir, link->name}};
    return 1;
}

int dir_links_latest(struct dir_links *cache, struct fs_ref dir, struct dir_link *out,
                     vv_error *err) {
    return find_latest(cache, dir, out, &(int64_t){0}, err);
}

int dir_links_at(struct dir_links *cache, struct fs_ref dir, struct dir_link *out, vv_error *err) {
    int64_t next_from = 0;
    *out = (struct dir_link){.period.until = ALL_TIME.from};
    if (find_latest(cache, dir, out, &next_from, err) < 0) return vv_error_code(err);
    if (dir.as_of >= out->period.until) {
        *out = (struct dir_link){.period = {out->period.until, next_from}};
        return 0;
    }
    /* Thinning between the reading of two links can make them overlap. */
    out->period.until = VV_MIN(out->period.until, next_from);
    return 1;
}

int dir_links_find_attached(struct dir_links *cache, struct fs_ref *dir,
                            enum time_direction direction, vv_error *err) {
    uint64_t id = dir->id;
    for (unsigned steps = 0; id != FS_ROOT_ID && steps < ROWS_MAX_CLIMB; steps++) {
        struct dir_link link;
        const int has_name = dir_links_at(cache, (struct fs_ref){id, dir->as_of}, &link, err);
        if (has_name < 0) return has_name;
        id = has_name ? link.name.dir : dir->id;
        if (has_name) continue;
        dir->as_of = direction == TIME_LATER ? link.period.until
                                             : moment_before(cache->rows, link.period.from);
        if (dir->as_of == 0 || dir->as_of == VARVE_FOREVER) return 0;
    }
    return id == FS_ROOT_ID;
}

static int find_name(void *context, struct fs_ref dir, struct fs_name *out, vv_error *err) {
    struct dir_link link;
    const int has_name = dir_links_at(context, dir, &link, err);
    *out = link.name;
    return has_name;
}

struct climber dir_links_climber(struct dir_links *cache) {
    return (struct climber){find_name, cache};
}
