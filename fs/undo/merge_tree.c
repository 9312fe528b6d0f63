#include "fs/undo/merge_tree.h"

#include "base/cancel.h"

#define DEPTH_UNKNOWN UINT32_MAX
#define DEPTH_CLIMBING (UINT32_MAX - 1)

void tree_free(struct merge_tree *t) {
    arena_free(&t->memory);
    VEC_FREE(&t->nodes);
    VEC_FREE(&t->climbed);
    id_map_free(&t->by_key);
    id_map_free(&t->by_serial);
    for (int view = 0; view < VIEWS; view++) buf_free(&t->paths[view].text);
}

struct node *tree_find(const struct merge_tree *t, uint64_t key) {
    struct node *const n = id_map_get_pointer(&t->by_key, key);
    return n && n->alias ? n->alias : n;
}

struct node *tree_find_serial(const struct merge_tree *t, uint64_t serial) {
    return id_map_get_pointer(&t->by_serial, serial);
}

const char *tree_copy_name(struct merge_tree *t, const char *name, size_t len) {
    char *const copy = arena_alloc(&t->memory, len + 1);
    if (copy) *(char *)mempcpy(copy, name, len) = '\0';
    return copy;
}

static struct node *add_node(struct merge_tree *t, uint64_t key) {
    struct node *const n = arena_alloc(&t->memory, sizeof *n);
    if (!n || !VEC_PUSH(&t->nodes, n)) return NULL;
    *n = (struct node){.key = key, .id = key, .will_exist = true, .first_change = VARVE_FOREVER};
    for (int view = 0; view < VIEWS; view++) n->at[view].name = "";
    return n;
}

struct node *tree_get(struct merge_tree *t, uint64_t key) {
    struct node *n = tree_find(t, key);
    if (n) return n;
    n = add_node(t, key);
    vv_error ignored;
    return n && id_map_set_pointer(&t->by_key, key, n, &ignored) == 0 ? n : NULL;
}

static int keep_position(struct merge_tree *t, struct fs_name place, struct position *out,
                         vv_error *err) {
    *out = (struct position){NULL, ""};
    if (!place.dir || !*place.name) return 0;
    *out = (struct position){tree_get(t, place.dir),
                             tree_copy_name(t, place.name, strlen(place.name))};
    return out->parent && out->name ? 0 : vv_fail_memory(err);
}

int tree_add_item(struct merge_tree *t, const struct merge_item *item, struct node **out,
                  vv_error *err) {
    struct node *const n = item->directory ? tree_get(t, item->directory) : add_node(t, 0);
    if (!n) return vv_fail_memory(err);
    n->serial = item->serial;
    n->id = item->present.id;
    n->is_gone = n->id == 0;
    n->is_optional = item->is_spare || !item->to.dir;
    const bool stays = item->conflict && !n->is_gone;
    if (keep_position(t, stays ? item->from : item_place(item), &n->at[VIEW_WANTED], err) < 0)
        return vv_error_code(err);
    n->at[VIEW_PRESENT] = n->at[VIEW_FINAL] = n->at[VIEW_WANTED];
    if (item_moves(item) && keep_position(t, item->from, &n->at[VIEW_PRESENT], err) < 0)
        return vv_error_code(err);
    *out = n;
    return id_map_set_pointer(&t->by_serial, item->serial, n, err);
}

int tree_add_ancestors(struct merge_tree *t, vv_error *err) {
    for (size_t i = 0; i < t->nodes.len; i++) {
        struct node *const n = t->nodes.at[i];
        if (n->serial || n->key == FS_ROOT_ID) continue;
        struct link_name link = {0};
        const struct fs_ref dir = {n->key, t->present};
        const int found = rows_get_link(t->rows, dir, &link.dir, link.name, err);
        if (found < 0 || cancel_check(err) < 0 ||
            keep_position(t, link_name_of(&link), &n->at[VIEW_PRESENT], err) < 0)
            return vv_error_code(err);
        n->at[VIEW_WANTED] = n->at[VIEW_FINAL] = n->at[VIEW_PRESENT];
        n->is_gone = !found;
        n->will_exist = found;
    }
    return 0;
}

static int compare_depths(const void *left, const void *right) {
    const struct node *const a = *(struct node *const *)left;
    const struct node *const b = *(struct node *const *)right;
    return a->depth != b->depth ? VV_ORDER(a->depth, b->depth) : VV_ORDER(a->key, b->key);
}

/* The present has no loop, so one of a loop's nodes has moved or come back. */
static struct node *find_culprit(struct node *n, enum tree_view view) {
    while (!n->is_gone && n->at[view].parent == n->at[VIEW_PRESENT].parent) n = n->at[view].parent;
    return n;
}

int tree_sort(struct merge_tree *t, enum tree_view view, struct node **looped, vv_error *err) {
    *looped = NULL;
    for (size_t i = 0; i < t->nodes.len; i++) t->nodes.at[i]->depth = DEPTH_UNKNOWN;
    for (size_t i = 0; i < t->nodes.len; i++) {
        struct node *n = t->nodes.at[i];
        for (t->climbed.len = 0; n && n->depth == DEPTH_UNKNOWN; n = n->at[view].parent) {
            if (!VEC_PUSH(&t->climbed, n)) return vv_fail_memory(err);
            n->depth = DEPTH_CLIMBING;
        }
        if (n && n->depth == DEPTH_CLIMBING) {
            *looped = find_culprit(n, view);
            return 0;
        }
        for (uint32_t depth = n ? n->depth + 1 : 0; t->climbed.len > 0; depth++)
            t->climbed.at[--t->climbed.len]->depth = depth;
    }
    VEC_SORT(&t->nodes, compare_depths);
    return 0;
}

static void put_name(struct buf *path, const char *name) {
    if (path->len > 0 && *name) buf_put_u8(path, '/');
    buf_put(path, slice_of_string(name));
}

/* Returns whether the root leads to the directory. */
static int cache_path(struct merge_tree *t, enum tree_view view, struct node *dir, vv_error *err) {
    struct cached_path *const path = &t->paths[view];
    if (dir && path->dir == dir) return 1;
    struct node *n = dir;
    for (t->climbed.len = 0; n && n->key != FS_ROOT_ID; n = n->at[view].parent) {
        if (t->climbed.len == t->nodes.len) return 0;
        if (!VEC_PUSH(&t->climbed, n)) return vv_fail_memory(err);
    }
    if (!n) return 0;
    buf_clear(&path->text);
    while (t->climbed.len > 0)
        put_name(&path->text, t->climbed.at[--t->climbed.len]->at[view].name);
    path->dir = dir;
    path->len = path->text.len;
    return 1;
}

int tree_path(struct merge_tree *t, enum tree_view view, struct position at, const char **out,
              vv_error *err) {
    *out = NULL;
    const int found = cache_path(t, view, at.parent, err);
    if (found <= 0) return found;
    struct buf *const text = &t->paths[view].text;
    text->len = t->paths[view].len;
    put_name(text, at.name);
    buf_put_u8(text, '\0');
    *out = (const char *)text->ptr;
    return buf_check(text, err);
}

void tree_place(struct merge_tree *t, enum tree_view view, struct node *n, struct position at) {
    n->at[view] = at;
    if (n->key) t->paths[view].dir = NULL;
}
