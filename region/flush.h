/* Moves the memstores to sorted files. region_set_flush is the whole of it. */
#ifndef VARVE_REGION_FLUSH_H
#define VARVE_REGION_FLUSH_H

#include "region/catalog/table_handle.h"

/* Writes the region's part of one memstore, whose last commit is `through`, as its newest run. */
int flush_memstore(const struct varve_table *t, const struct region *r, uint32_t family,
                   const struct memstore *cells, int64_t through, struct store_change *out,
                   vv_error *err);

#endif
