/* A sorted map from positions to pointers, in an arena. One thread inserts while any number read,
 * without a lock. Nothing is ever removed. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "region/cell/cell.h"

struct skip_node {
    /* The caller's pointer. It is NULL in a new node, which readers may already see. */
    void *_Atomic item;
    uint16_t row_len;
    uint16_t qualifier_len;
    bool in_columns;
    uint8_t height;
    struct skip_node *_Atomic next[]; /* The row and the qualifier follow. */
};

struct skiplist {
    struct arena *arena;
    struct skip_node *head;
    uint32_t random;
};

/* False if there is no memory. */
bool skiplist_init(struct skiplist *list, struct arena *arena);

/* Finds the position's node, or adds one. NULL if there is no memory. */
struct skip_node *skiplist_ensure(struct skiplist *list, const struct position *at);

/* The first node at or after a position, or NULL. */
struct skip_node *skiplist_seek(const struct skiplist *list, const struct position *at_least);

/* The last node before a position, or of all with NULL. The head, whose row is empty, if none
 * is. */
struct skip_node *skiplist_before(const struct skiplist *list, const struct position *end);

static inline struct skip_node *skip_node_next(struct skip_node *node) {
    return atomic_load_explicit(&node->next[0], memory_order_acquire);
}

static inline struct position skip_node_position(const struct skip_node *node) {
    const uint8_t *const key = (const uint8_t *)node + offsetof(struct skip_node, next) +
                               node->height * sizeof node->next[0];
    return (struct position){slice_of(key, node->row_len), node->in_columns,
                             slice_of(key + node->row_len, node->qualifier_len)};
}
