/* What the history locks of a set's policies forbid, other than thinning. Any thread may ask. */
#pragma once

#include "region/catalog/retention_rules.h"
#include "region/region_set.h"

/* The longest lock that is in force for the store or for any table, or 0. A dropped table's lock
 * counts only while it still covers a time at which the table existed. */
int64_t locks_longest_ns(struct region_set *set);

/* Each of these returns 0, or fails with -EPERM. */

int locks_check_erasure(struct region_set *set, const struct varve_erasure *targets, size_t count,
                        vv_error *err);
int locks_check_new_table(struct region_set *set, const struct varve_schema *schema, vv_error *err);

/* Whether the replica may be given the original's `rules` in place of its own. */
int locks_check_update(struct region_set *original, const struct rules *rules,
                       struct region_set *replica, vv_error *err);
