/* Merges small neighbouring regions into one. */
#ifndef VARVE_REGION_MERGE_H
#define VARVE_REGION_MERGE_H

#include "region/region_set.h"

/* Tries to merge one pair, and returns whether there was one. Logs a failure. */
bool join_next_undersized(struct region_set *set);

/* Visits the neighbours that are small enough, by their ids. A non-zero result ends it. */
typedef int pair_visitor(void *context, uint64_t low, uint64_t high);
int join_visit_wanted(struct region_set *set, pair_visitor *visit, void *context);

#endif
