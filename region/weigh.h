/* Tells from the indexes of its files how a region's bytes are spread over its rows. */
#ifndef VARVE_REGION_WEIGH_H
#define VARVE_REGION_WEIGH_H

#include "region/catalog/region_info.h"

/* Returns 1 and a row that cuts the region about in half, or 0 if one row holds nearly all. */
int weigh_find_middle(const struct region *r, struct buf *row, vv_error *err);

/* How much of one of the region's runs lies before a row. */
int weigh_run_before(const struct region *r, const struct run *run, vv_slice row, uint64_t *bytes,
                     vv_error *err);

#endif
