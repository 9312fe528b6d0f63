/* Who has which region, as of a moment ago. */
#ifndef VARVE_CLUSTER_MASTER_LAYOUT_H
#define VARVE_CLUSTER_MASTER_LAYOUT_H

#include "cluster/master/state.h"

struct placed_region {
    struct ownership record;
    bool is_of_filesystem;
    bool has_node; /* Its owner is on the membership, though perhaps dead. */
};

struct server_load {
    uint64_t node;
    uint32_t regions;
};

struct cluster_layout {                /* Start it zeroed. */
    VEC(struct placed_region) regions; /* By table, and then by row. */
    VEC(struct server_load) servers;   /* Those that are not fenced. */
    uint64_t mount;                    /* The one that writes, or 0. */
    node_list nodes;
};

int cluster_layout_read(struct master *m, struct cluster_layout *out, vv_error *err);
void cluster_layout_free(struct cluster_layout *l);

/* NULL if there is no server. */
struct server_load *cluster_layout_idlest(struct cluster_layout *l);

#endif
