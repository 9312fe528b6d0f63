/* What the rest of this layer does differently in a set that is shared. In one that is not, the
 * first three do nothing. */
#ifndef VARVE_REGION_SHARED_INTERNAL_H
#define VARVE_REGION_SHARED_INTERNAL_H

#include "region/shared.h"

/* Around a split or a merge, with compact_mu held: the catalog lock, and the catalog as it is now.
 */
int shared_begin_change(struct region_set *set, vv_error *err);
void shared_end_change(struct region_set *set);

int shared_publish_seconds(struct region_set *set, vv_error *err);

/* Records that the set owns these new regions, before the catalog lists them. */
int shared_claim(struct region_set *set, struct region *const *regions, size_t count,
                 vv_error *err);

/* -EREMOTE if the batch names a foreign row. */
int shared_check_batch(struct region_set *set, vv_slice batch, vv_error *err);

/* -EREMOTE or -EBADMSG, for a region that is foreign. */
int shared_refuse(const struct varve_table *t, const struct region *r, vv_error *err);

/* Loads the rules and the erasures, if they have changed. The caller holds refresh_mu. */
int shared_refresh_rules_locked(struct region_set *set, bool in_any_case, vv_error *err);

/* A stand-in for a region that another has. NULL if there is no memory. */
struct region *shared_new_foreign(uint64_t id, uint32_t table, vv_slice from_row, vv_slice end_row,
                                  uint64_t owner);

/* For any set. It may wait. */
int shared_check_lease(const struct region_set *set, vv_error *err);

#endif
