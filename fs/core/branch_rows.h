/* The tables of branches. The branch NAME is the clone "varve.fs.branch.NAME" of the filesystem's
 * table or of another branch's, so the catalog is the only list of them. Nothing here needs the
 * filesystem to be open. */
#pragma once

#include "fs/core/rows.h"

enum {
    FS_MAX_BRANCH_NAME = 200
};

struct fs_branch_info {
    const char *name;   /* Both names last as long as the store is open. */
    const char *parent; /* NULL for the main tree. */
    int64_t forked;
    struct varve_table *table;
};

/* -EINVAL or -ENAMETOOLONG unless a branch could have the name. */
int branch_check_name(const char *name, vv_error *err);

/* Returns whether the table is a branch's. */
bool branch_describe(struct varve_table *table, struct fs_branch_info *out);

/* Visits the branches in order of name. A non-zero result ends the listing and is returned. */
typedef int fs_branch_visitor(void *context, const struct fs_branch_info *branch, vv_error *err);
int branch_rows_list(struct varve *db, fs_branch_visitor *visit, void *context, vv_error *err);

/* Gives the rows of a branch, from those of the main tree. -ENOENT if there is no such branch. */
int branch_rows_find(const struct rows *main_tree, const char *name, struct rows *out,
                     vv_error *err);

/* Where the filesystem finds its tables. The writer of a cluster has handles of its own, which take
 * writes and need no network. */
struct varve *branch_catalog(struct varve *db);

/* As branch_rows_find, but with those handles, and also for an unfinished branch. */
int branch_rows_open(const struct rows *main_tree, const char *name, struct rows *out,
                     vv_error *err);

/* ---- The names of a branch's tables ---- */

#define BRANCH_TABLE_PREFIX "varve.fs.branch."
#define BRANCH_SCRATCH_PREFIX "varve.fs.scratch."
/* An empty table, which exists from before the clone of a branch that has to be prepared until
 * that is durable. branch_rows_list and branch_rows_find pass over such a branch. */
#define BRANCH_UNFINISHED_PREFIX "varve.fs.unfinished."

struct branch_table_name {
    char text[VARVE_MAX_NAME + 1];
};

/* For a name that branch_check_name accepts. */
struct branch_table_name branch_table_name(const char *prefix, const char *name);

/* The branch's name within a table's, or NULL if that has another prefix. */
const char *branch_name_in(const char *prefix, const struct varve_table *table);
