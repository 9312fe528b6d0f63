/* How inspect shows a cell, wherever it has found it. */
#ifndef VARVE_FUSE_DAEMON_REQUESTS_INSPECT_CELL_H
#define VARVE_FUSE_DAEMON_REQUESTS_INSPECT_CELL_H

#include "fuse/daemon/requests/result_table.h"
#include "region/cell/cell.h"

/* Adds its fields after those that the line has, and sends that. `blob` is NULL for a plain
 * cell. */
int inspect_cell_add(struct reply_stream *out, struct line *l, const struct cell *cell,
                     const struct varve_blob *blob);

/* The same for a cell that holds a blob's name as it is stored. */
int inspect_cell_add_stored(struct reply_stream *out, struct line *l, const struct cell *cell);

#endif
