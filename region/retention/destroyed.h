/* Removes what is left of destroyed tables once no clone reads them: their files, their manifests
 * and their regions' rows in the catalog. The schema's row stays, to keep the id taken. */
#pragma once

#include "region/region_set.h"

/* Call it after a flush. It adds to *referenced_bytes the sizes of the blobs that the removed files
 * named. A cluster's node passes over a table of which others have regions, and reclaim_cells
 * empties its own. */
int destroyed_release_all(struct region_set *set, uint64_t *referenced_bytes, vv_error *err);
