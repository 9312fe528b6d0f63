/* Erases cells from all times, in steps that can each be repeated after a crash. One thread at a
 * time may take them. */
#pragma once

#include "region/catalog/erasures.h"
#include "region/region_set.h"

bool erase_is_pending(struct region_set *set);

/* Durably records the targets, which reads then leave out at once. No other erasure may be
 * pending. */
int erase_begin(struct region_set *set, const struct varve_erasure *targets, size_t count,
                vv_error *err);

/* These two also work when none is pending. */

/* Takes the cells out of the log and the sorted files. */
int erase_rewrite(struct region_set *set, vv_error *err);

/* Waits a while for scans to let go of the old files, and removes the record. */
int erase_end(struct region_set *set, vv_error *err);
