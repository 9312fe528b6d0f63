/* Tells the user what stands in the way of a plan, and which processes are behind it. */
#ifndef VARVE_TOOLS_HISTORY_OBSTACLES_H
#define VARVE_TOOLS_HISTORY_OBSTACLES_H

#include <sys/types.h>

#include "base/vec.h"
#include "rpc/framing.h"

struct open_file {
    uint64_t inode;
    char *path;
    pid_t writer; /* The last that was found, or 0. */
};

struct obstacle_report { /* Start it zeroed but for the device. */
    dev_t device;        /* Of the mount. */
    VEC(struct open_file) files;
    unsigned mount_points;
};

/* Prints at the last one. */
int obstacle_report_add(struct obstacle_report *r, const Wire__Obstacle *obstacle, vv_error *err);
void obstacle_report_free(struct obstacle_report *r);

#endif
