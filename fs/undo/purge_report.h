/* Finds the "holders": the paths that still hold something that was purged. */
#pragma once

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Before the erasure: adds a hash of each chunk and page that the file has had. */
int holders_add_hashes(const struct rows *rows, uint64_t id, struct sorter *content_hashes,
                       vv_error *err);

/* After the erasure: visits the holders, and adds them to *count. Reads every data cell of the
 * main tree, and those that each branch has changed, once for each 4 million hashes. */
int holders_report(struct purge_set *set, struct sorter *content_hashes,
                   const struct purge_request *request, uint64_t *count, vv_error *err);
