/* .versions: a directory for every path that has led anywhere. It holds the versions of the files
 * that were at that path, and the names that were below it. Errors are as in fs.h. */
#pragma once

#include "fs/history/dir_past.h"
#include "fs/views/access.h"
#include "fs/views/dynamic_nodes.h"

struct versions {
    const struct access_rules *access;
    int64_t created;            /* The store. */
    const struct dir_past *top; /* The directory whose .varve/versions it is, unless the root. */
};

/* These two give attributes with a node id. */
int versions_getattr(const struct versions *v, struct caller caller,
                     const struct dynamic_node *node, struct fs_attr *out);
int versions_lookup(const struct versions *v, struct caller caller, struct dynamic_node *dir,
                    const char *name, struct fs_attr *out);

int versions_check_access(const struct versions *v, struct caller caller,
                          const struct dynamic_node *node, int rights);

/* As fs_list, with node ids and without the dots. Leaves out what the caller could not have seen.
 */
int versions_list(const struct versions *v, struct caller caller, const struct dynamic_node *dir,
                  uint64_t cookie, fs_entry_visitor *visit, void *context);
