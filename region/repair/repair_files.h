/* Replaces damaged sorted files by what can be read of them, or by a replica's. */
#ifndef VARVE_REGION_REPAIR_REPAIR_FILES_H
#define VARVE_REGION_REPAIR_REPAIR_FILES_H

#include "region/catalog/table_handle.h"
#include "region/repair/repair_state.h"

/* Gives each of the table's regions a new id, and only sound files. */
int salvage_table(struct repair_state *m, struct varve_table *t, vv_error *err);

#endif
