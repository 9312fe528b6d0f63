/* Writes an import's cells to the table. */
#ifndef VARVE_TOOLS_IMPORT_LOAD_H
#define VARVE_TOOLS_IMPORT_LOAD_H

#include "tools/import/stage.h"

/* Commits in batches, in the file's order, and syncs. A failure, SIGINT and SIGTERM included, says
 * which lines are in the table. */
int load_cells(struct varve *db, struct varve_table *table, struct stage *stage, vv_error *err);

#endif
