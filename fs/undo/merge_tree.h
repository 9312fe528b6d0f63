/* The part of a merge that is in memory: a node for each directory that it concerns, with all
 * their ancestors, and for each file whose rename has to wait for another, or is waited for. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"
#include "fs/undo/id_map.h"
#include "fs/undo/merge_item.h"

/* The nodes make up several trees. */
enum tree_view {
    VIEW_PRESENT, /* Steps change it. A directory that has gone shows where it belongs. */
    VIEW_WANTED,  /* As if every entry were taken. */
    VIEW_FINAL,   /* Without the conflicts, and without what the paths leave out. */
    VIEWS,
};

struct position {
    struct node *parent; /* NULL for the root, and for nowhere. */
    const char *name;
};

/* See units.h. */
struct unit {
    struct node *dir;
    const char *database; /* Its name in the directory; or NULL if the unit is the directory. */
    int64_t since;        /* No item differs from their side up to this time. */
    bool has_changes;
    bool is_wanted; /* One of those is not waived. */
    bool is_checked;
    bool is_blocked;
};

struct node {
    uint64_t key;    /* 0 for a file. */
    uint64_t id;     /* 0 until a directory that has gone is staged. */
    uint64_t serial; /* Of its item, or 0. */
    struct position at[VIEWS];
    uint32_t depth; /* In the view that the tree was last sorted by. */

    bool is_gone;
    bool is_optional; /* It is to exist only if something stays in it, or belongs there. */
    bool is_active;   /* Its item is taken. */
    bool will_exist;
    bool is_awaited;        /* Another item wants its name. */
    bool has_mover;         /* Something is to be moved away from it, or from below. */
    bool is_pending;        /* Its step is still to come. */
    bool has_failed;        /* To be installed. */
    bool is_in_chain;       /* Of renames that are being followed. */
    bool touches;           /* A file gets the present time when it is moved. */
    bool has_hidden_change; /* One that the user may not know of, and so stays. */
    struct node *alias;     /* The directory that has its name now, and serves in its stead. */
    struct node *top;       /* Of the staged copy in which it comes back. */
    uint64_t awaits;        /* The item that has its name now. */
    int64_t growth;         /* In entries. */
    int64_t first_change;   /* The earliest last_agreed of the files that came and went in it. */
    struct unit *units[2];  /* In the present view, and in the wanted one. */
    struct fs_attr *copy;   /* While the staged copy is being built. */
};

struct merge_tree { /* Set `rows` and `present`, and zero the rest. */
    const struct rows *rows;
    int64_t present;
    struct arena memory;
    VEC(struct node *) nodes;
    struct id_map by_key;
    struct id_map by_serial;

    VEC(struct node *) climbed;
    struct cached_path {
        const struct node *dir;
        size_t len;
        struct buf text;
    } paths[VIEWS];
};

void tree_free(struct merge_tree *t);

/* These two return NULL if there is none. The first follows an alias. */
struct node *tree_find(const struct merge_tree *t, uint64_t key);
struct node *tree_find_serial(const struct merge_tree *t, uint64_t serial);

/* Both return NULL if there is no memory. */
const char *tree_copy_name(struct merge_tree *t, const char *name, size_t len);
struct node *tree_get(struct merge_tree *t, uint64_t key);

/* Makes the node of a directory's item, or of a file's. */
int tree_add_item(struct merge_tree *t, const struct merge_item *item, struct node **out,
                  vv_error *err);

/* After the last directory's item: finds the places of the others, and their ancestors. */
int tree_add_ancestors(struct merge_tree *t, vv_error *err);

/* Sets the depths, and sorts the nodes by them. If the view has a loop it does neither, and sets
 * *looped to a node that would not be in the loop if it stayed as it is. */
int tree_sort(struct merge_tree *t, enum tree_view view, struct node **looped, vv_error *err);

static inline bool node_moves(const struct node *n) {
    const struct position from = n->at[VIEW_PRESENT];
    const struct position to = n->at[VIEW_FINAL];
    return !n->is_gone && from.parent &&
           (from.parent != to.parent || strcmp(from.name, to.name) != 0);
}

/* Sets *out to the path, which is valid until the next call for that view; or to NULL if the root
 * does not lead there. An empty name stands for the directory itself. */
int tree_path(struct merge_tree *t, enum tree_view view, struct position at, const char **out,
              vv_error *err);

/* Moves a node in a view. */
void tree_place(struct merge_tree *t, enum tree_view view, struct node *n, struct position at);

static inline struct position tree_position_of(const struct merge_tree *t, struct fs_name place) {
    return (struct position){tree_find(t, place.dir), place.name};
}
