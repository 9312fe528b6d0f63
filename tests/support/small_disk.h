/* A real volume, small enough to fill, for a mount rig's store. The rig's teardown removes it. */
#pragma once

#include "tests/support/mount_rig.h"

enum disk_kind {
    DISK_TMPFS,
    DISK_EXT4,
};

/* Moves rig->store, which must not exist yet, to a new volume, and returns the volume's root. Calls
 * test_cannot_run unless this user can mount one. */
struct path small_disk_mount(struct mount_rig *rig, enum disk_kind kind, uint32_t mib);
