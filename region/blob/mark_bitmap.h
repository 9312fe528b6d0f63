/* A mark for each blob of some packs. A store's packs are taken a part at a time, to bound memory.
 */
#ifndef VARVE_REGION_BLOB_MARK_BITMAP_H
#define VARVE_REGION_BLOB_MARK_BITMAP_H

#include "region/blob/packs.h"

typedef uint16_t blob_mark; /* Starts at 0; what it means is up to the user. */

struct census_pack {
    uint64_t id;
    uint32_t count; /* The records that it had when the census began. */
    blob_mark *marks;
};

struct census {
    VEC(struct census_pack) packs; /* By id. */
};

void census_free(struct census *c); /* Leaves it empty. */

/* NULL for a blob that is not in this census. */
blob_mark *census_find(const struct census *c, const struct varve_blob *blob);

/* Calls `work` on each part in turn, until one fails. Leaves out packs that cannot be read. */
typedef int census_worker(void *context, struct census *c, vv_error *err);
int census_take(struct packs *packs, census_worker *work, void *context, vv_error *err);

/* Adds each record's stored size to bytes[its mark]. Marks above `highest` count as that. */
int census_weigh(struct packs *packs, const struct census_pack *p, uint64_t *bytes,
                 blob_mark highest, vv_error *err);

#endif
