/* A real mount with tables in it. Tests work in the mount's root, as mounted.h's do. */
#pragma once

#include "tests/fs/views/views_rig.h"

/* The families of each table that make_table makes. */
enum {
    F,    /* "f", which keeps one version. */
    MANY, /* "many", which keeps all. */
};

#define TEXT slice_of_string

/* Makes the store if need be. While it is mounted, this goes through the mount. */
struct varve *open_store(const struct mount_rig *rig);
void close_store(struct varve *db);

struct varve_table *make_table(struct varve *db, const char *name);
struct varve_table *find_table(struct varve *db, const char *name);

void put_version(struct varve *db, struct varve_table *table, struct varve_column column,
                 int64_t version, vv_slice value);
void put_cell(struct varve *db, struct varve_table *table, const char *row, const char *qualifier,
              const char *value); /* In F. */

/* Mounts a store that has the empty table "t". */
void enter_with_table(struct mount_rig *rig, const char *options);

/* Runs a bash script that must succeed, and compares what it prints. */
#define assert_prints(script, wanted) check_script(script, wanted, NULL, __FILE__, __LINE__)

/* Likewise one that must fail, with these words on standard error. */
#define assert_refuses(script, words) check_script(script, NULL, words, __FILE__, __LINE__)

void check_script(const char *script, const char *wanted, const char *words, const char *file,
                  int line);
