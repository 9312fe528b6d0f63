/* Covers a table with regions: those of its manifests, and between them new ones made from files.
 */
#ifndef VARVE_REGION_REPAIR_RANGE_COVER_H
#define VARVE_REGION_REPAIR_RANGE_COVER_H

#include "region/catalog/table_handle.h"
#include "region/repair/inventory.h"

/* Gives an empty table its regions. The log has all commits after `flushed`. Returns whether a
 * manifest was missing. */
int range_cover(struct inventory *inventory, struct varve_table *t, int64_t flushed, vv_error *err);

#endif
