/* An intrusive circular list. The head is a link like any other. */
#pragma once

#include <stdbool.h>

struct link {
    struct link *prev;
    struct link *next;
};

static inline void list_init(struct link *head) {
    head->prev = head->next = head;
}

/* Of a head: the list has no items. Of an item: it is in no list. */
static inline bool list_empty(const struct link *head) {
    return head->next == head;
}

static inline void list_append(struct link *head, struct link *item) {
    item->prev = head->prev;
    item->next = head;
    head->prev->next = item;
    head->prev = item;
}

/* Harmless on an item that was initialized and is in no list. */
static inline void list_remove(struct link *item) {
    item->prev->next = item->next;
    item->next->prev = item->prev;
    list_init(item);
}
