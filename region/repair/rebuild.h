/* Makes a closed store whole enough to open, from whatever its files still say. */
#ifndef VARVE_REGION_REPAIR_REBUILD_H
#define VARVE_REGION_REPAIR_REBUILD_H

#include "region/repair/repair_state.h"

/* Mends the log and the sorted files, and writes new manifests, a new catalog and a new root. What
 * it replaces is set aside, and it can be interrupted and run again. Fills m->loss records. */
int rebuild_store(struct repair_state *m, vv_error *err);

#endif
