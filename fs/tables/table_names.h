/* Looking up, making and removing names, as far as the rest of the folder needs it. */
#ifndef VARVE_FS_TABLES_TABLE_NAMES_H
#define VARVE_FS_TABLES_TABLE_NAMES_H

#include "fs/tables/resolved_path.h"

/* After a cell has been removed: its directories last until rmdir, as programs expect. */
void resolved_path_vacate(const struct resolved_path *cell, struct caller caller);

#endif
