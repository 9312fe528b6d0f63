/* Turns problems and losses into findings, and finds the paths that they affect. */
#pragma once

#include "fs/fsck/pass.h"
#include "fs/history/trees.h"

struct report { /* Set the first, and zero the rest. */
    const struct fsck_listener *listener;
    /* Of the tree at hand. Without a store, or without tables, there are no paths. */
    struct rows rows;
    const struct stored_tree *tree;
    tree_list trees; /* Empty if there are no tables. */
    bool has_seed;
    bool has_found;
    bool has_fixed;
};

/* Finds the filesystem in the store, of which there may be none. */
int report_attach(struct report *r, struct varve *db, vv_error *err);
void report_detach(struct report *r);

/* Turns to the tree at that place, or returns false and to the main tree if there is none. */
bool report_select(struct report *r, size_t place);

int report_finding(struct report *r, const struct fsck_finding *finding, vv_error *err);

/* `remedy` is NULL if it is left as it is. */
int report_problem(struct report *r, const struct problem *problem, const char *remedy,
                   vv_error *err);
int report_name_problem(struct report *r, const struct problem *problem, struct fs_name name,
                        const char *remedy, vv_error *err);

int report_store_finding(struct report *r, const struct finding *finding, enum fsck_state state,
                         vv_error *err);
