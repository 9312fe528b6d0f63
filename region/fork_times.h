/* The times at which clones read their ancestors. Retention keeps them readable, as it does pinned
 * times. */
#pragma once

#include "region/catalog/retention_rules.h"
#include "region/catalog/table_handle.h"

/* Keeps the times that the clones' present needs in `next`, as rules_keep_time does, and also what
 * a dropped clone's past needs for as long as `next` has some of that past. The times of `next` are
 * sorted, before and after. The caller holds state_mu. False if there is no memory. */
bool fork_times_keep_locked(const struct region_set *set, struct rules *next,
                            const struct rules *old);

/* An update of a replica stores the new rules before it commits, so after a crash they may lack the
 * fork time of a clone that is still there, with all its cells. This puts such times back. The
 * set's tables must be up to date, or a time that was rightly given up would return. The caller
 * holds state_mu, or is opening the set. False if there is no memory. */
bool fork_times_restore_locked(const struct region_set *set, struct rules *rules);

/* As readable_before and readable_after, for a table, or with NULL the store. A dropped clone
 * cannot be read at a time that is kept only as another's fork time, once its own has gone. */
int64_t table_readable_before(const struct varve_table *t, const struct rules *rules, int64_t time);
int64_t table_readable_after(const struct varve_table *t, const struct rules *rules, int64_t time);
