/* Keeps a sweep from taking the blobs that batches are about to refer to. */
#ifndef VARVE_REGION_BLOB_BLOB_PINS_H
#define VARVE_REGION_BLOB_BLOB_PINS_H

#include <pthread.h>

#include "base/list.h"
#include "region/blob/mark_bitmap.h"

enum {
    MARK_GARBAGE,
    MARK_NEEDED,
};

struct claims {
    pthread_mutex_t mu; /* Guards the rest, the census's marks and every listed claim. */
    struct link open;
    struct census *census;           /* NULL unless a sweep runs. */
    bool has_condemned;              /* Its marks are final. */
    uint64_t recording;              /* The id of another process's sweep, or 0, */
    VEC(struct varve_blob) recorded; /* and what has been claimed since that began. */
};

/* One batch's. */
struct claim {
    struct claims *claims;
    struct link link;
    VEC(struct varve_blob) blobs;
};

void claims_init(struct claims *c);
void claims_destroy(struct claims *c);

void claim_init(struct claim *claim, struct claims *claims);

/* Returns 1 if no sweep will take the blob from now on, or 0 if one has condemned it. */
int claim_add(struct claim *claim, const struct varve_blob *blob, vv_error *err);

/* Once the batch is committed or given up. The claim may be used again. */
void claim_drop(struct claim *claim);

/* A sweep calls these in order. From the first on, whatever is or becomes claimed is marked. */
void claims_begin_sweep(struct claims *c, struct census *census);
void claims_mark(struct claims *c, const struct varve_blob *blob);
void claims_condemn(struct claims *c);
void claims_end_sweep(struct claims *c);

/* For a sweep by another process. From here on claims are recorded, those that are open too. An id
 * of 0 stops that, as does a lack of memory. */
void claims_record(struct claims *c, uint64_t sweep);

/* In between, claiming waits. */
void claims_freeze(struct claims *c);
void claims_thaw(struct claims *c);

/* While frozen: appends each blob's u64 pack and varint record. -ESTALE unless all since that sweep
 * began are there. */
int claims_put_recorded(const struct claims *c, uint64_t sweep, struct buf *out, vv_error *err);

/* While frozen: from now on, claims of the census's garbage fail. It borrows the census. */
void claims_refuse(struct claims *c, struct census *condemned);

#endif
