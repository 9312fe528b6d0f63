/* The read path: scans a table, one region after another, with a family_scan for each family. The
 * contracts are those of varve_scan, but a query's prefix, limit and filter are left to the
 * caller. */
#pragma once

#include "region/region_set.h"

struct region_scan;

int region_scan_open(struct varve_table *table, const struct varve_query *query,
                     struct region_scan **out, vv_error *err);
int region_scan_next(struct region_scan *scan, struct varve_cell *cell, vv_error *err);
void region_scan_close(struct region_scan *scan);

/* As VARVE_SCAN_HISTORY of the present, but with every put that is stored, even one that was never
 * visible, none that a clone inherits, and without filling the cache. */
int region_scan_open_stored(struct varve_table *table, const struct varve_query *query,
                            struct region_scan **out, vv_error *err);
