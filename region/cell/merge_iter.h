/* Many sorted sources as one. */
#ifndef VARVE_REGION_CELL_MERGE_ITER_H
#define VARVE_REGION_CELL_MERGE_ITER_H

#include "region/cell/iter.h"

/* NULL if there is no memory. */
struct iter *merge_new(size_t max_sources);

/* Takes the source over; add them all before the first step. A NULL source, as a constructor
 * without memory returns, makes that step fail. */
void merge_add(struct iter *merge, struct iter *source);

#endif
