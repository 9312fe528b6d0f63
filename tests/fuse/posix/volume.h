/* Runs one test on ext4 and on varve, so that ext4 proves what the test expects. Both are real
 * mounts, open to all users. The test works inside the mount as root, with a umask of 0. With
 * VARVE_IN_BRANCH=1 varve's side runs in a branch. */
#pragma once

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/fs/core/mounted.h"

enum volume_kind {
    VOLUME_EXT4,
    VOLUME_VARVE,
};

struct volume {
    enum volume_kind kind;
    struct mount_rig *rig;
    void (*test)(struct volume *volume);
};

#define ON_EXT4(test) VOLUME_TEST(test, " on ext4", VOLUME_EXT4)
#define ON_VARVE(test) VOLUME_TEST(test, " on varve", VOLUME_VARVE)
#define ON_BOTH(test) ON_EXT4(test), ON_VARVE(test)

struct path volume_root(const struct volume *volume);

void volume_remount(struct volume *volume); /* Nothing may be open. */

/* Makes the kernel forget every name and inode of this mount that is not in use. */
void volume_evict(const struct volume *volume);

/* Syncs, and adds up the sizes of the files in varve's store. */
off_t volume_store_bytes(const struct volume *volume);

/* Runs the next statement twice, because the kernel's caches hide what was stored. */
#define AROUND_REMOUNT(volume) for (int pass = 0; volume_start_pass(volume, pass); pass++)

/* The rest is for the macros above. */

#define VOLUME_TEST(body, suffix, on)                                                              \
    {                                                                                              \
        .name = #body suffix, .test_func = volume_run, .setup_func = volume_setup,                 \
        .teardown_func = volume_teardown,                                                          \
        .initial_state = &(struct volume){.kind = (on), .test = (body)},                           \
    }

int volume_setup(void **state);
void volume_run(void **state);
int volume_teardown(void **state);
bool volume_start_pass(struct volume *volume, int pass);
