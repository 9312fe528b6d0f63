/* A real mount, served by the built command, in a temporary folder. */
#pragma once

#include <sys/types.h>

#include "tests/support/cluster_rig.h"
#include "tests/support/command.h"

struct mount_rig {
    struct path folder; /* Holds the two below. A test may put more in it. */
    struct path store;  /* Missing at first. */
    struct path mount;  /* An empty directory at first. */
    pid_t daemon;       /* 0 unless mount_rig_mount's daemon is running. */
    struct cluster_rig cluster;
};

/* cmocka fixtures whose state is a struct mount_rig, not yet mounted. However the test ended, the
 * teardown unmounts everything under the folder and removes it. It fails the test if the daemon
 * stops badly, or a sanitizer reported on any process that the test started. */
int mount_rig_setup(void **state);
int mount_rig_teardown(void **state);

#define MOUNT_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, mount_rig_teardown)

/* Makes the store in a cluster, and starts that. With VARVE_ON_CLUSTER=1, the setup does so. */
void mount_rig_use_cluster(struct mount_rig *rig);

/* Calls test_cannot_run unless this user can mount. mount_rig_mount does so by itself. */
void require_fuse(void);

/* Starts `varve mount -f`, and returns once the mount answers. `options` is for -o, or NULL. */
void mount_rig_mount(struct mount_rig *rig, const char *options);

/* Runs `varve unmount`. Both it and the daemon must succeed. */
void mount_rig_unmount(struct mount_rig *rig);

/* Waits for a daemon that the test has stopped in some other way, and returns its status. */
int mount_rig_wait(struct mount_rig *rig);

/* Kills the daemon with SIGKILL and detaches the dead mount. */
void mount_rig_kill(struct mount_rig *rig);

bool is_mounted(const char *path); /* Also if its daemon is dead. `path` must be canonical. */
