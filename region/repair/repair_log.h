/* Mends the log. */
#ifndef VARVE_REGION_REPAIR_REPAIR_LOG_H
#define VARVE_REGION_REPAIR_REPAIR_LOG_H

#include "region/repair/repair_state.h"

/* Leaves a sound log, and gives the times of its first and last records, or 0 if it has none.
 * Sorted files hold the commits up to `flushed`. */
int logs_repair(struct repair_state *m, int64_t flushed, int64_t *first, int64_t *last,
                vv_error *err);

#endif
