/* For tests that work inside a real mount. */
#pragma once

#include <sys/stat.h>

#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

enum {
    STRANGER = 54321 /* A uid. */
};

/* Mounts, and makes the mount the working directory. `options` may be NULL. */
void mounted_enter(struct mount_rig *rig, const char *options);
void mounted_remount(struct mount_rig *rig, const char *options);
int mounted_teardown(void **state);

#define MOUNTED_TEST(test) cmocka_unit_test_setup_teardown(test, mount_rig_setup, mounted_teardown)

void put_text(const char *path, const char *text);
void assert_text(const char *path, const char *text);
struct stat stat_of(const char *path); /* Of a symlink itself. */

/* The inode number with which `dir` lists `name`, or 0. */
ino_t listed_as(const char *dir, const char *name);
