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

struct blob_pins {
    pthread_mutex_t mu; /* Guards the rest, the mark bitmap's marks and every listed claim. */
    struct link open;
    struct mark_bitmap *marks;       /* NULL unless a sweep runs. */
    bool is_marking_done;            /* Its marks are final. */
    uint64_t recording;              /* The id of another process's sweep, or 0, */
    VEC(struct varve_blob) recorded; /* and what has been claimed since that began. */
};

/* One batch's. */
struct blob_pin {
    struct blob_pins *pins;
    struct link link;
    VEC(struct varve_blob) blobs;
};

void blob_pins_init(struct blob_pins *pins);
void blob_pins_destroy(struct blob_pins *pins);

void blob_pin_init(struct blob_pin *pin, struct blob_pins *pins);

/* Returns 1 if no sweep will take the blob from now on, or 0 if one has condemned it. */
int blob_pin_add(struct blob_pin *pin, const struct varve_blob *blob, vv_error *err);

/* Once the batch is committed or given up. The claim may be used again. */
void blob_pin_drop(struct blob_pin *pin);

/* A sweep calls these in order. From the first on, whatever is or becomes claimed is marked. */
void blob_pins_begin_sweep(struct blob_pins *pins, struct mark_bitmap *marks);
void blob_pins_mark(struct blob_pins *pins, const struct varve_blob *blob);
void blob_pins_end_marking(struct blob_pins *pins);
void blob_pins_end_sweep(struct blob_pins *pins);

/* For a sweep by another process. From here on claims are recorded, those that are open too. An id
 * of 0 stops that, as does a lack of memory. */
void blob_pins_record(struct blob_pins *pins, uint64_t sweep);

/* In between, claiming waits. */
void blob_pins_lock(struct blob_pins *pins);
void blob_pins_unlock(struct blob_pins *pins);

/* While frozen: appends each blob's u64 pack and varint record. -ESTALE unless all since that sweep
 * began are there. */
int blob_pins_put_recorded(const struct blob_pins *pins, uint64_t sweep, struct buf *out,
                           vv_error *err);

/* While frozen: from now on, claims of the mark bitmap's garbage fail. It borrows the mark bitmap.
 */
void blob_pins_refuse(struct blob_pins *pins, struct mark_bitmap *sweep_set);

#endif
