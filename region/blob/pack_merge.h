/* Makes one pack of two copies of it. */
#ifndef VARVE_REGION_BLOB_PACK_MERGE_H
#define VARVE_REGION_BLOB_PACK_MERGE_H

#include "region/blob/pack.h"

/* Replaces a pack of a closed store by one, without an index, that has every record that is sound
 * in it, and those of the donor's that are wanted. Either pack may be missing, and the donor NULL.
 */
int pack_merge(struct env *env, struct env *donor, uint64_t id, record_filter *is_wanted,
               const void *context, vv_error *err);

#endif
