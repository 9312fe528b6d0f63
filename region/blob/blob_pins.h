/* Keeps the garbage collector from freeing a blob that an uncommitted batch refers to. No sorted
 * file has that reference yet, so the batch pins the blob, and a sweep counts pinned blobs as
 * needed. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "region/blob/mark_bitmap.h"

enum {
    MARK_GARBAGE,
    MARK_NEEDED,
};

struct blob_pins {
    pthread_mutex_t mu; /* Guards the rest, the bitmap's marks, and every pin in `open`. */
    struct link open;
    struct mark_bitmap *marks; /* NULL unless a sweep runs. */
    bool is_marking_done;      /* A blob that is unmarked from here on is about to be freed. */
    uint64_t recording;        /* The id of a sweep by a cluster's master, or 0. */
    VEC(struct varve_blob) recorded; /* The blobs that have been pinned since that sweep began. */
};

/* The blobs that one batch has pinned. */
struct blob_pin {
    struct blob_pins *pins;
    struct link link;
    VEC(struct varve_blob) blobs;
};

void blob_pins_init(struct blob_pins *pins);
void blob_pins_destroy(struct blob_pins *pins);

void blob_pin_init(struct blob_pin *pin, struct blob_pins *pins);

/* Returns 1 if no sweep will free the blob from now on, or 0 if one has already decided to. */
int blob_pin_add(struct blob_pin *pin, const struct varve_blob *blob, vv_error *err);

/* Unpins all, once the batch is committed or given up. The pin may be used again. */
void blob_pin_drop(struct blob_pin *pin);

/* A sweep calls these in order. Until the marking ends, every blob that is or becomes pinned is
 * marked. */
void blob_pins_begin_sweep(struct blob_pins *pins, struct mark_bitmap *marks);
void blob_pins_mark(struct blob_pins *pins, const struct varve_blob *blob);
void blob_pins_end_marking(struct blob_pins *pins);
void blob_pins_end_sweep(struct blob_pins *pins);

/* For a sweep by a cluster's master: records every blob that is or becomes pinned. An id of 0 stops
 * the recording, as does a lack of memory. */
void blob_pins_record(struct blob_pins *pins, uint64_t sweep);

/* In between, pinning waits. */
void blob_pins_lock(struct blob_pins *pins);
void blob_pins_unlock(struct blob_pins *pins);

/* With the lock: appends each recorded blob as a u64 pack and a varint record. -ESTALE unless the
 * recording covers all the time since that sweep began. */
int blob_pins_put_recorded(const struct blob_pins *pins, uint64_t sweep, struct buf *out,
                           vv_error *err);

/* With the lock: from now on, the blobs that are unmarked in the sweep set cannot be pinned. It
 * borrows the sweep set. */
void blob_pins_refuse(struct blob_pins *pins, struct mark_bitmap *sweep_set);
