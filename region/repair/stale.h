/* A region that is made from all the files with its rows may get one that it had compacted away,
 * because a neighbour still shares it. That would bring back what the region had deleted. */
#ifndef VARVE_REGION_REPAIR_STALE_H
#define VARVE_REGION_REPAIR_STALE_H

#include "region/catalog/region_info.h"

/* Takes those live files out of a new region. Unless it `was_one` region before, a file may be
 * stale in some of its rows only, and goes only if no cell goes with it. */
int stale_drop_files(struct region *r, bool was_one, vv_error *err);

#endif
