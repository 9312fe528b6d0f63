/* A new store with three region servers and two masters, on the ZooKeeper and Ceph that
 * tests/cluster/engines has started, or on their in-memory forms. Its key goes into the
 * environment. */
#pragma once

#include <sys/types.h>

#include "tests/support/files.h"

#define CLUSTER_POOL "varve"

enum {
    CLUSTER_SERVERS = 3,
    CLUSTER_FIRST_MASTER = CLUSTER_SERVERS,
    CLUSTER_DAEMONS = CLUSTER_SERVERS + 2,
};

/* Start it zeroed. */
struct cluster_rig {
    struct path store;              /* Its address. */
    pid_t daemons[CLUSTER_DAEMONS]; /* 0 for one that is not running. */
    const char *region_size;        /* For the daemons. May be NULL. */
    /* Unless 0, the last server runs in this process's network namespace, at that address. */
    pid_t far_network;
    const char *far_address;
};

/* Chooses an address that has no store yet, and a key's file in `folder`. */
void cluster_rig_name(struct cluster_rig *rig, const char *folder);

/* Then makes the store. */
void cluster_rig_init(const struct cluster_rig *rig);

/* Starts those that are not running. The second returns once they have all joined. */
void cluster_rig_launch(struct cluster_rig *rig);
void cluster_rig_start(struct cluster_rig *rig);

/* Sends a daemon the signal, and returns its status. */
int cluster_rig_end(struct cluster_rig *rig, unsigned daemon, int signal);

/* Ends all with SIGTERM, and returns whether they ended well. */
bool cluster_rig_stop(struct cluster_rig *rig);

/* As `varve inspect servers` has it. */
struct cluster_census {
    unsigned servers; /* That are up. */
    unsigned fenced;
    int master;                        /* Its place among the daemons, or -1. */
    unsigned regions[CLUSTER_SERVERS]; /* Of each of ours. */
};

struct cluster_census cluster_rig_census(const struct cluster_rig *rig);
