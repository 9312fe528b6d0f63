#include "region/memstore/skiplist.h"

enum {
    MAX_HEIGHT = 12,
    BRANCHING_BITS = 2, /* One node in four reaches the next level. */
};

static struct skip_node *new_node(struct arena *arena, const struct position *at, uint8_t height) {
    VV_ASSERT(at->row.len <= UINT16_MAX && at->qualifier.len <= UINT16_MAX);
    const size_t key_at = offsetof(struct skip_node, next) + height * sizeof(struct skip_node *);
    struct skip_node *node = arena_alloc(arena, key_at + at->row.len + at->qualifier.len);
    if (!node) return NULL;
    atomic_init(&node->item, NULL);
    node->row_len = (uint16_t)at->row.len;
    node->qualifier_len = (uint16_t)at->qualifier.len;
    node->in_columns = at->in_columns;
    node->height = height;
    for (uint8_t level = 0; level < height; level++) atomic_init(&node->next[level], NULL);
    uint8_t *key = (uint8_t *)node + key_at;
    (void)slice_copy_to(&key, at->row);
    (void)slice_copy_to(&key, at->qualifier);
    return node;
}

bool skiplist_init(struct skiplist *list, struct arena *arena) {
    *list = (struct skiplist){
        arena, new_node(arena, &(struct position){.row = SLICE_EMPTY}, MAX_HEIGHT), 1};
    return list->head != NULL;
}

/* Marsaglia's xorshift. Heights need only be independent of the keys. */
static uint8_t random_height(struct skiplist *list) {
    list->random ^= list->random << 13;
    list->random ^= list->random >> 17;
    list->random ^= list->random << 5;
    const int height = 1 + __builtin_ctz(list->random) / BRANCHING_BITS;
    return (uint8_t)VV_MIN(height, MAX_HEIGHT);
}

static int compare_node(const struct skip_node *node, const struct position *at) {
    const struct position key = skip_node_position(node);
    return position_compare(&key, at);
}

/* Also notes the last node before the position on each level. */
static struct skip_node *descend(const struct skiplist *list, const struct position *at,
                                 struct skip_node *before[MAX_HEIGHT]) {
    struct skip_node *node = list->head;
    struct skip_node *bound = NULL; /* Known not to be before the position. */
    for (int level = MAX_HEIGHT - 1; level >= 0; level--) {
        struct skip_node *next = atomic_load_explicit(&node->next[level], memory_order_acquire);
        while (next && next != bound) {
            /* Whichever way the comparison goes, the node after is on its way from memory. */
            __builtin_prefetch(
                atomic_load_explicit(&node->next[VV_MAX(level - 1, 0)], memory_order_relaxed));
            __builtin_prefetch(atomic_load_explicit(&next->next[level], memory_order_relaxed));
            if (at && compare_node(next, at) >= 0) break;
            node = next;
            next = atomic_load_explicit(&node->next[level], memory_order_acquire);
        }
        bound = next;
        before[level] = node;
    }
    return bound;
}

struct skip_node *skiplist_seek(const struct skiplist *list, const struct position *at_least) {
    struct skip_node *before[MAX_HEIGHT];
    return descend(list, at_least, before);
}

struct skip_node *skiplist_before(const struct skiplist *list, const struct position *end) {
    struct skip_node *before[MAX_HEIGHT];
    (void)descend(list, end, before);
    return before[0];
}

struct skip_node *skiplist_ensure(struct skiplist *list, const struct position *at) {
    struct skip_node *before[MAX_HEIGHT];
    struct skip_node *node = descend(list, at, before);
    if (node && compare_node(node, at) == 0) return node;
    const uint8_t height = random_height(list);
    node = new_node(list->arena, at, height);
    /* Bottom up, so that a reader who finds the node on one level finds it on all below. */
    for (uint8_t level = 0; node && level < height; level++) {
        struct skip_node *_Atomic *const link = &before[level]->next[level];
        atomic_init(&node->next[level], atomic_load_explicit(link, memory_order_relaxed));
        atomic_store_explicit(link, node, memory_order_release);
    }
    return node;
}
