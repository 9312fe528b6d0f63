/* A store that is reached as a program would, mounted or not. Any surprise fails the test. */
#pragma once

#include "tests/support/mount_rig.h"
#include "tests/support/test.h"

enum {
    PATIENCE_MS = 60 * 1000
};

/* Table "t" has the families "a", "b" and "c", which keep all versions. */
struct client {
    struct varve *db;
    struct varve_table *table;
    struct varve_batch *batch;
};

/* Makes the store and the table if need be. */
struct client client_open(const char *path);
struct client client_mount(struct mount_rig *rig); /* Mounts, and opens the mount point. */
void client_close(struct client *c);

struct varve_column column_of(const char *row, uint32_t family, const char *qualifier);
int64_t client_commit(const struct client *c);

/* Commits one cell of family "a" with the empty qualifier and version 1; and checks one. */
int64_t client_put(const struct client *c, const char *row, const char *value);
void assert_row(const struct client *c, const char *row, int64_t as_of, const char *value);
