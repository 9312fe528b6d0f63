/* What the rest of the folder needs of cells that have been moved. */
#ifndef VARVE_FS_TABLES_CELL_MOVE_H
#define VARVE_FS_TABLES_CELL_MOVE_H

#include "fs/tables/resolved_path.h"

/* Editors save by moving `name` to `name~`, writing `name` anew and removing `name~`, which would
 * take every older version with it. So when the thread that moved a cell aside is about to make it
 * again, this copies the versions back. Returns 1 if it did, and so made the cell. */
int cell_move_restore_versions(const struct resolved_path *cell, struct caller caller);

#endif
