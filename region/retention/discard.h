/* Applies a discard to the regions of a table. Each family store is replaced in one step, and any
 * of them may be done without the others, so a crash needs no recovery. */
#pragma once

#include "region/cell/discards.h"
#include "region/region_set.h"

/* Adds the set's pinned times to those that are spared, and sets `locked_from`. */
int discard_note_protected(struct varve_table *table, struct discards *d, vv_error *err);

/* The bytes of the sorted files that discard_rewrite would read. */
uint64_t discard_count_rewritten(struct varve_table *table, const struct discards *d);

/* Flushes, and rewrites the family stores that have the list's rows. The set owns those rows. It
 * goes on past damage or a full disk, and then fails as reclaim_cells does. */
int discard_rewrite(struct varve_table *table, const struct discards *d, vv_error *err);
