/* Finds the paths that still hold what a purge was meant to be rid of. */
#ifndef VARVE_FS_UNDO_PURGE_REPORT_H
#define VARVE_FS_UNDO_PURGE_REPORT_H

#include "fs/undo/purge.h"
#include "fs/undo/purge_set.h"

/* Before the erasure: adds a hash of each piece of content that the file has had. */
int holders_add_pieces(const struct rows *rows, uint64_t id, struct id_map *pieces, vv_error *err);

/* After it: visits the holders, and adds them to *count. Reads every data cell of the store. */
int holders_report(const struct purge_set *set, const struct id_map *pieces,
                   const struct purge_request *request, uint64_t *count, vv_error *err);

#endif
