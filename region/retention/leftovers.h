/* Removes the files that a failure has left behind, without waiting for the next open. */
#ifndef VARVE_REGION_RETENTION_LEFTOVERS_H
#define VARVE_REGION_RETENTION_LEFTOVERS_H

#include "region/region_set.h"

/* Flushes, and makes sure that no log from before the call is left. */
int leftovers_remove_logs(struct region_set *set, vv_error *err);

/* Removes the manifests and sorted files that no region has. The caller holds compact_mu, and has
 * seen that no scan holds a replaced file. */
int leftovers_remove_files_locked(struct region_set *set, vv_error *err);

#endif
