/* Tells the user what stands in a plan's way, and which processes are behind it. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "rpc/framing.h"

struct open_file {
    uint64_t inode;
    char *path;
    pid_t writer; /* The last that was found, or 0. */
};

struct obstacle_report { /* Start it zeroed but for these two. */
    dev_t device;        /* Of the mount. */
    uint32_t view;       /* Of the tree in it. */
    VEC(struct open_file) files;
    unsigned mount_points;
};

/* Collects the daemon's obstacles, and prints the open files once the last has come. */
int obstacle_report_add(struct obstacle_report *r, const Wire__Obstacle *obstacle, vv_error *err);
void obstacle_report_free(struct obstacle_report *r);
