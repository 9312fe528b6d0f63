/* Resolves a node id, or a name in a directory of .tables, to its remembered path and to what that
 * means in the store. */
#pragma once

#include "fs/tables/table_location.h"

/* `at` borrows from `path`, which is held until path_release. That is NULL after a failure. */
struct resolved_path {
    struct table_path *path;
    struct table_location at;
};

/* -ESTALE if the node is forgotten, or its table or family has gone. */
int resolved_path_of_node(struct tables *t, uint64_t id, struct resolved_path *out);

/* The child need not have cells. -EINVAL if the directory could hold no such name; -ENOENT if the
 * name is that of no table, family or long key, or lies outside the scan. */
int resolved_path_of_name(struct tables *t, struct caller caller, struct fs_name name,
                          struct resolved_path *out);

/* The same for a child at `level` that the caller wants to change; any other is -EPERM. */
int resolved_path_to_change(struct tables *t, struct caller caller, struct fs_name name,
                            enum level level, struct resolved_path *out);

/* LEVEL_TABLE; LEVEL_TABLE_LINK if it has kept only an earlier time; or else -ENOENT. */
int resolved_path_table_level(const struct table_location *table);

/* Says whether a cell's family and row can be entered without cells. */
void resolved_path_keep_parents(const struct resolved_path *cell, bool is_kept);
