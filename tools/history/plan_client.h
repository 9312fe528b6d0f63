/* What `varve restore` and `varve undo` do alike while the daemon works out a plan and applies it:
 * they tell it the mount points, name the processes that are in its way, and take its steps. */
#pragma once

#include "base/env/mount_table.h"
#include "tools/common/processes.h"
#include "tools/common/user_path.h"
#include "tools/history/obstacle_report.h"

extern const struct flag plan_dry_run_flag, plan_force_flag;

struct plan_client { /* Start it zeroed. */
    bool has_mount;
    struct mount_entry mount;
    path_list mount_points;
    struct obstacle_report obstacles;
};

/* Finds the mount through which the target can be changed, if there is one. */
int plan_client_open(struct plan_client *client, const struct target *target, vv_error *err);
void plan_client_close(struct plan_client *client);

/* Prints a word of a command, by which this process can reach a path of the target's tree. */
int plan_client_print_path(const struct plan_client *client, const struct target *target,
                           const char *path, vv_error *err);

/* Takes an Obstacle or Steps, as a client_other_visitor would. */
int plan_client_visit(struct plan_client *client, const Wire__Reply *reply, int fd, vv_error *err);

/* After the changes, says what becomes of the writes to files that --force has replaced. */
void plan_client_conclude(const struct plan_client *client);
