#ifndef VARVE_REGION_SSTABLE_SORTED_ITER_H
#define VARVE_REGION_SSTABLE_SORTED_ITER_H

#include "region/cell/iter.h"
#include "region/sstable/sorted_file.h"

/* Borrows the file. Reads no block whose index rules it out by row or by time. NULL if there is no
 * memory. */
struct iter *sorted_iter(struct sorted_file *f, const struct iter_scope *scope);

#endif
